#include "server/responses/responses.h"

#include <time.h>

#include "server/chat/turn.h"
#include "server/openai/openai.h"
#include "server/responses/items.h"
#include "server/responses/translate.h"
#include "server/sse.h"

#define ECHO_PIECE_BYTES (8 * KIB)

typedef struct Details {
    Turn turn;
    const json_t *tools;
    Text echo;       /* The members that repeat the request, as JSON without the braces. */
    Refusal failure; /* Where the draft has no request. */
} Details;

/* What the response object says of itself, each time that it is written. */
typedef enum Standing {
    STANDS_CREATED,
    STANDS_IN_PROGRESS,
    STANDS_FINISHED,
    STANDS_FAILED,
} Standing;

typedef enum Phase {
    PHASE_RESPONSE_BEGINS,
    PHASE_ECHO,
    PHASE_ITEMS,
} Phase;

typedef struct Answer {
    const ServedModel *model;
    const Request *request; /* NULL for one that fails from the start. */
    Transcript *transcript;
    Id id;
    int64_t created_at;
    bool streams;
    Text echo;
    Refusal failure;

    Standing standing;
    Phase phase;
    size_t echoed;
    ItemForm form;
    ItemWriter items;
    bool is_in_item;
} Answer;

typedef struct Echoing {
    const Call *call;
    Text *echo;
} Echoing;

static bool make_echo(void *context, Error *err) {
    static const char *const keys[] = {
        "instructions", "max_output_tokens",
        "metadata",     "parallel_tool_calls",
        "reasoning",    "temperature",
        "text",         "tool_choice",
        "tools",        "top_p",
    };
    const Echoing *echoing = context;
    json_t *echo = json_pack("{s:b, s:s, s:[], s:b}", "parallel_tool_calls", true, "tool_choice",
                             "auto", "tools", "store", false);

    for (size_t i = 0; i < COUNT(keys); i++) {
        json_t *value = json_member(echoing->call->body, keys[i]);
        if (value) json_object_set(echo, keys[i], value);
    }

    size_t flags = JSON_COMPACT | JSON_EMBED | JSON_REAL_PRECISION(15);
    size_t length = json_dumpb(echo, NULL, 0, flags);
    char *storage = call_take(echoing->call, length, 1, err);
    if (!storage) return false;

    *echoing->echo = (Text){storage, json_dumpb(echo, storage, length, flags)};
    return true;
}

/* Codex shortens its history only on hearing this inside a stream. */
static bool is_told_in_stream(const Generation *generation, const Refusal *refusal) {
    return generation->streams && refusal->code &&
           strcmp(refusal->code, "context_length_exceeded") == 0;
}

static bool read_response(const Call *call, Draft *draft, Refusal *refusal) {
    Error *err = &refusal->error;
    Generation generation = GENERATION_PLAIN;
    Details details = {.turn.model = call->model, .tools = json_member(call->body, "tools")};

    if (!generation_read(call, (GenerationNames){"max_output_tokens", "stop"}, &generation, err))
        return false;

    if (!turn_draft(call, responses_translate, &generation, &details.turn, draft, refusal)) {
        if (!is_told_in_stream(&generation, refusal)) return false;
        details.failure = *refusal;
        *draft = (Draft){.streams = true};
    }

    return json_with_arena(call->workspace, make_echo, &(Echoing){call, &details.echo}, err) &&
           call_keep_details(call, &details, sizeof details, draft, err);
}

static void *layout_answer(Arena *arena, const Draft *draft, Request *const *requests) {
    const Details *details = draft->details;
    Answer answer = {
        .model = details->turn.model,
        .id = id_random("resp"),
        .created_at = time(NULL),
        .streams = draft->streams,
        .failure = details->failure,
        .standing = draft->streams ? STANDS_CREATED : STANDS_FINISHED,
    };
    answer.echo.data = arena_keep(arena, details->echo.data, details->echo.length);
    answer.echo.length = details->echo.length;

    if (draft->spec_count > 0) {
        answer.request = requests ? requests[0] : NULL;
        answer.transcript = transcript_layout(arena, &details->turn.transcript, answer.request);
        answer.items.transcript = answer.transcript;
        answer.items.tool_names = tool_names_layout(arena, details->tools);
    }
    return arena_keep(arena, &answer, sizeof answer);
}

static bool is_cut_off(const Answer *answer) {
    return answer->standing == STANDS_FINISHED &&
           request_progress(answer->request).finish == FINISH_LENGTH;
}

static const char *event_of(const Answer *answer) {
    switch (answer->standing) {
    case STANDS_CREATED: return "response.created";
    case STANDS_IN_PROGRESS: return "response.in_progress";
    case STANDS_FAILED: return "response.failed";
    default: return is_cut_off(answer) ? "response.incomplete" : "response.completed";
    }
}

static const char *status_of(const Answer *answer) {
    if (answer->standing == STANDS_CREATED) return "in_progress";
    return event_of(answer) + strlen("response.");
}

static void put_outcome(const Answer *answer, JsonWriter *json) {
    json_put_string(json, "status", status_of(answer));

    if (answer->standing == STANDS_FAILED)
        openai_put_error(json, &answer->failure);
    else
        json_put_null(json, "error");

    if (!is_cut_off(answer)) {
        json_put_null(json, "incomplete_details");
        return;
    }

    json_begin_object(json, "incomplete_details");
    json_put_string(json, "reason", "max_output_tokens");
    json_end_object(json);
}

static void put_usage(const Answer *answer, JsonWriter *json) {
    uint32_t input = request_spec(answer->request)->prompt.count;
    uint32_t output = request_progress(answer->request).generated;

    json_begin_object(json, "usage");
    json_put_int(json, "input_tokens", input);
    json_put_int(json, "output_tokens", output);
    json_put_int(json, "total_tokens", input + output);

    json_begin_object(json, "input_tokens_details");
    json_put_int(json, "cached_tokens", request_cached_tokens(answer->request));
    json_put_int(json, "cache_write_tokens", 0);
    json_end_object(json);

    json_begin_object(json, "output_tokens_details");
    json_put_int(json, "reasoning_tokens", transcript_reasoning_tokens(answer->transcript));
    json_end_object(json);
    json_end_object(json);
}

static WriteStatus begin_response(Answer *answer, JsonWriter *json) {
    if (answer->streams) items_begin_event(&answer->items, event_of(answer), json);

    json_begin_object(json, answer->streams ? "response" : NULL);
    json_put_string(json, "id", answer->id.text);
    json_put_string(json, "object", "response");
    json_put_int(json, "created_at", answer->created_at);
    json_put_string(json, "model", answer->model->name);
    put_outcome(answer, json);

    buffer_add_char(json->out, ',');
    answer->echoed = 0;
    answer->phase = PHASE_ECHO;
    return WRITE_MORE;
}

static WriteStatus write_again(Answer *answer, Standing standing) {
    answer->standing = standing;
    answer->phase = PHASE_RESPONSE_BEGINS;
    return WRITE_MORE;
}

/* The official client raises on the first of these two events, and Codex reads the second. */
static WriteStatus fail_response(Answer *answer, JsonWriter *json) {
    items_begin_event(&answer->items, "error", json);
    json_put_string(json, "code", answer->failure.code);
    json_put_string(json, "message", answer->failure.error.message);
    openai_put_error(json, &answer->failure);
    sse_end_event(json);
    return write_again(answer, STANDS_FAILED);
}

/* With "output" still open. */
static WriteStatus end_response(Answer *answer, JsonWriter *json) {
    json_end_array(json);
    if (answer->standing == STANDS_FINISHED) put_usage(answer, json);
    json_end_object(json);
    if (answer->streams) sse_end_event(json);

    if (answer->standing == STANDS_CREATED) return write_again(answer, STANDS_IN_PROGRESS);
    if (answer->standing != STANDS_IN_PROGRESS) return WRITE_END;
    if (!answer->request) return fail_response(answer, json);

    answer->phase = PHASE_ITEMS;
    return WRITE_MORE;
}

static WriteStatus continue_echo(Answer *answer, JsonWriter *json) {
    Text piece = text_after(answer->echo, answer->echoed);
    piece.length = min_size(piece.length, ECHO_PIECE_BYTES);
    buffer_add(json->out, piece);

    answer->echoed += piece.length;
    if (answer->echoed < answer->echo.length) return WRITE_MORE;

    json_begin_array(json, "output");
    if (answer->standing != STANDS_FINISHED) return end_response(answer, json);

    transcript_rewind(answer->transcript, 0);
    answer->form = FORM_IN_OUTPUT;
    answer->phase = PHASE_ITEMS;
    return WRITE_MORE;
}

static WriteStatus continue_items(Answer *answer, JsonWriter *json) {
    TranscriptEvent event = transcript_next(answer->transcript);
    bool is_in_output = answer->form == FORM_IN_OUTPUT;

    if (event.step == TRANSCRIPT_WAITS) return WRITE_WAIT;
    if (event.step == TRANSCRIPT_ENDS)
        return is_in_output ? end_response(answer, json) : write_again(answer, STANDS_FINISHED);

    if (event.step == TRANSCRIPT_BREAKS) {
        explain_cancellation(answer->request, &answer->failure);
        return fail_response(answer, json);
    }

    items_write(&answer->items, answer->form, &event, json);
    answer->is_in_item = event.step != ITEM_ENDS;
    if (answer->is_in_item || is_in_output) return WRITE_MORE;

    answer->form = items_next_form(&answer->items, answer->form);
    if (answer->form != FORM_DELTAS) transcript_rewind(answer->transcript, event.item);
    return WRITE_MORE;
}

static WriteStatus write_answer(void *state, JsonWriter *json) {
    Answer *answer = state;

    switch (answer->phase) {
    case PHASE_RESPONSE_BEGINS: return begin_response(answer, json);
    case PHASE_ECHO: return continue_echo(answer, json);
    default: return continue_items(answer, json);
    }
}

/* Codex times out unless it gets events, so a comment is the last resort. Once there is an item,
 * another response.in_progress would make some clients forget it. */
static void write_keep_alive(void *state, JsonWriter *json) {
    Answer *answer = state;

    if (answer->is_in_item)
        items_write_empty_delta(&answer->items, json);
    else if (!answer->items.type)
        write_again(answer, STANDS_IN_PROGRESS);
    else
        sse_write_comment(json);
}

const Api responses_api = {
    .read = read_response,
    .layout = layout_answer,
    .write = write_answer,
    .write_keep_alive = write_keep_alive,
};
