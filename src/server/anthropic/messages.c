/* messages.c: /v1/messages. Each item of the transcript is a content block. */
#include "server/anthropic/anthropic.h"
#include "server/anthropic/translate.h"
#include "server/chat/turn.h"
#include "server/sse.h"

typedef struct Answer {
    const ServedModel *model;
    const Request *request;
    Transcript *transcript;
    bool fills_context;
    bool streams;
    bool has_begun;
} Answer;

static const struct {
    const char *type;
    const char *field;
    const char *delta_type;
    const char *delta_field;
} blocks[] = {
    [ITEM_REASONING] = {"thinking", "thinking", "thinking_delta", "thinking"},
    [ITEM_TEXT] = {"text", "text", "text_delta", "text"},
    [ITEM_CALL] = {"tool_use", "input", "input_json_delta", "partial_json"},
};

static bool read_messages(const Call *call, Draft *draft, Refusal *refusal) {
    Error *err = &refusal->error;
    Generation generation = GENERATION_PLAIN;
    Turn turn;

    return generation_read(call, (GenerationNames){"max_tokens", "stop_sequences"}, &generation,
                           err) &&
           turn_draft(call, anthropic_translate, &generation, &turn, draft, refusal) &&
           call_keep_details(call, &turn, sizeof turn, draft, err);
}

static void *layout_answer(Arena *arena, const Draft *draft, Request *const *requests) {
    const Turn *turn = draft->details;
    Answer answer = {
        .model = turn->model,
        .request = requests ? requests[0] : NULL,
        .fills_context = turn->fills_context,
        .streams = draft->streams,
    };
    answer.transcript = transcript_layout(arena, &turn->transcript, answer.request);
    return arena_keep(arena, &answer, sizeof answer);
}

/* The cache's part is known only at the end, and "input_tokens" leaves it out. */
static void put_usage(const Answer *answer, bool is_final, JsonWriter *json) {
    const Request *request = answer->request;
    uint32_t cached = is_final ? request_cached_tokens(request) : 0;

    json_begin_object(json, "usage");
    json_put_int(json, "input_tokens", request_spec(request)->prompt.count - cached);
    json_put_int(json, "cache_creation_input_tokens", 0);
    json_put_int(json, "cache_read_input_tokens", cached);
    json_put_int(json, "output_tokens", is_final ? request_progress(request).generated : 0);
    json_end_object(json);
}

static const char *stop_reason(const Answer *answer) {
    Finish finish = request_progress(answer->request).finish;

    if (finish == FINISH_LENGTH)
        return answer->fills_context ? "model_context_window_exceeded" : "max_tokens";
    if (transcript_calls(answer->transcript) > 0) return "tool_use";
    return finish == FINISH_STOP_STRING ? "stop_sequence" : "end_turn";
}

/* `reason` is NULL before the end. */
static void put_stop(const Answer *answer, const char *reason, JsonWriter *json) {
    json_put_string(json, "stop_reason", reason);

    if (reason && strcmp(reason, "stop_sequence") == 0)
        json_put_text(json, "stop_sequence", request_stop_string(answer->request));
    else
        json_put_null(json, "stop_sequence");
}

/* Leaves "content" open. */
static void begin_message(const Answer *answer, const char *key, JsonWriter *json) {
    json_begin_object(json, key);
    json_put_string(json, "id", transcript_id(answer->transcript, "msg", 0).text);
    json_put_string(json, "type", "message");
    json_put_string(json, "role", "assistant");
    json_put_string(json, "model", answer->model->name);
    json_begin_array(json, "content");
}

static void end_message(const Answer *answer, bool is_final, JsonWriter *json) {
    json_end_array(json);
    put_stop(answer, is_final ? stop_reason(answer) : NULL, json);
    put_usage(answer, is_final, json);
    json_end_object(json);
}

/* Stops where the block's text, or its input's JSON, goes. */
static void begin_block(const Answer *answer, const TranscriptEvent *event, const char *key,
                        JsonWriter *json) {
    json_begin_object(json, key);
    json_put_string(json, "type", blocks[event->kind].type);

    if (event->kind == ITEM_CALL) {
        json_put_string(json, "id", transcript_id(answer->transcript, "toolu", event->item).text);
        json_put_text(json, "name", event->text);
        json_put_key(json, text_of(blocks[ITEM_CALL].field));
    } else {
        json_begin_string(json, blocks[event->kind].field);
    }
}

/* Clients send a block back only if it is signed. Nothing here checks it. */
static Id signature(const Answer *answer, const TranscriptEvent *event) {
    return transcript_id(answer->transcript, "sig", event->item);
}

static void end_block(ItemKind kind, const char *signed_as, JsonWriter *json) {
    if (kind != ITEM_CALL) json_end_string(json);
    if (kind == ITEM_REASONING) json_put_string(json, "signature", signed_as);
    json_end_object(json);
}

static void write_in_message(const Answer *answer, const TranscriptEvent *event, JsonWriter *json) {
    if (event->step == ITEM_BEGINS)
        begin_block(answer, event, NULL, json);
    else if (event->step == ITEM_ENDS)
        end_block(event->kind, signature(answer, event).text, json);
    else if (event->kind == ITEM_CALL)
        buffer_add(json->out, event->text);
    else
        json_continue_string(json, event->text);
}

static void begin_block_event(const char *type, const TranscriptEvent *event, JsonWriter *json) {
    sse_begin_event(json, type);
    json_put_int(json, "index", event->item);
}

static void write_delta(const TranscriptEvent *event, const char *type, const char *field,
                        Text text, JsonWriter *json) {
    begin_block_event("content_block_delta", event, json);
    json_begin_object(json, "delta");
    json_put_string(json, "type", type);
    json_put_text(json, field, text);
    json_end_object(json);
    sse_end_event(json);
}

static void write_in_stream(const Answer *answer, const TranscriptEvent *event, JsonWriter *json) {
    ItemKind kind = event->kind;

    if (event->step == ITEM_GROWS) {
        write_delta(event, blocks[kind].delta_type, blocks[kind].delta_field, event->text, json);
    } else if (event->step == ITEM_BEGINS) {
        begin_block_event("content_block_start", event, json);
        begin_block(answer, event, "content_block", json);
        if (kind == ITEM_CALL) buffer_add_string(json->out, "{}");
        end_block(kind, "", json);
        sse_end_event(json);
    } else {
        Id signed_as = signature(answer, event);
        if (kind == ITEM_REASONING)
            write_delta(event, "signature_delta", "signature", text_of(signed_as.text), json);
        begin_block_event("content_block_stop", event, json);
        sse_end_event(json);
    }
}

static WriteStatus begin_answer(Answer *answer, JsonWriter *json) {
    answer->has_begun = true;
    if (!answer->streams) {
        begin_message(answer, NULL, json);
        return WRITE_MORE;
    }

    sse_begin_event(json, "message_start");
    begin_message(answer, "message", json);
    end_message(answer, false, json);
    sse_end_event(json);
    return WRITE_MORE;
}

static WriteStatus end_answer(const Answer *answer, JsonWriter *json) {
    if (!answer->streams) {
        end_message(answer, true, json);
        return WRITE_END;
    }

    sse_begin_event(json, "message_delta");
    json_begin_object(json, "delta");
    put_stop(answer, stop_reason(answer), json);
    json_end_object(json);
    put_usage(answer, true, json);
    sse_end_event(json);

    sse_begin_event(json, "message_stop");
    sse_end_event(json);
    return WRITE_END;
}

static WriteStatus break_off(const Request *request, JsonWriter *json) {
    Refusal refusal;
    explain_cancellation(request, &refusal);

    sse_begin_event(json, "error");
    anthropic_put_error(json, &refusal);
    sse_end_event(json);
    return WRITE_END;
}

static WriteStatus write_answer(void *state, JsonWriter *json) {
    Answer *answer = state;
    if (!answer->has_begun) return begin_answer(answer, json);

    TranscriptEvent event = transcript_next(answer->transcript);
    if (event.step == TRANSCRIPT_WAITS) return WRITE_WAIT;
    if (event.step == TRANSCRIPT_ENDS) return end_answer(answer, json);
    if (event.step == TRANSCRIPT_BREAKS) return break_off(answer->request, json);

    (answer->streams ? write_in_stream : write_in_message)(answer, &event, json);
    return WRITE_MORE;
}

static void write_ping(void *state, JsonWriter *json) {
    (void)state;
    sse_begin_event(json, "ping");
    sse_end_event(json);
}

const Api anthropic_messages_api = {
    .read = read_messages,
    .layout = layout_answer,
    .write = write_answer,
    .write_keep_alive = write_ping,
};
