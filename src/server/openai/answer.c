#include "server/openai/answer.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/os.h"
#include "server/openai/message.h"
#include "server/openai/openai.h"
#include "server/sse.h"

typedef struct Choice {
    const Request *request;
    OutputReader reader; /* At the start of the span being written, or of the next. */
    Message message;
    size_t characters;
    bool has_begun;
    bool has_ended;
} Choice;

typedef enum Phase {
    PHASE_BETWEEN_SPANS,
    PHASE_DOCUMENT_PASSES,
    PHASE_MESSAGE,
    PHASE_CHOICE_PASSES,
} Phase;

/* How far one pass has come. */
typedef struct Cursor {
    bool is_open;
    OutputReader reader;
    uint32_t tokens_left;
    OutputEvent event;
    uint32_t piece; /* Of that event; 0 when the next is due. */
} Cursor;

typedef struct Answer {
    AnswerOptions options;
    char id[48];
    int64_t created;

    Choice *choices;
    uint32_t choice_count;
    uint32_t ended_count;
    uint32_t next_choice;

    Phase phase;
    Span span;
    const Pass *const *pass;
    Cursor cursor;
} Answer;

static void choice_layout(Arena *arena, const AnswerOptions *options, const Request *request,
                          Choice *choice) {
    Message message = {.streams = options->streams};
    if (options->format->has_messages)
        message.transcript = transcript_layout(arena, &options->transcript, request);
    if (!choice) return;

    *choice = (Choice){.request = request, .message = message};
    output_open(&choice->reader, request, options->model->tokenizer, options->echo);
}

void *answer_layout(Arena *arena, const Draft *draft, Request *const *requests) {
    Answer *answer = arena_take(arena, 1, sizeof *answer);
    Choice *choices = arena_take(arena, draft->spec_count, sizeof *choices);
    const AnswerOptions *options = draft->details;

    for (uint32_t i = 0; i < draft->spec_count; i++)
        choice_layout(arena, options, answer ? requests[i] : NULL, answer ? &choices[i] : NULL);
    if (!answer) return NULL;

    *answer = (Answer){
        .options = *options,
        .created = time(NULL),
        .choices = choices,
        .choice_count = draft->spec_count,
    };
    snprintf(answer->id, sizeof answer->id, "%s-%016" PRIx64 "%016" PRIx64,
             options->format->id_prefix, os_random(), os_random());
    return answer;
}

static void put_details(JsonWriter *json, const char *key, const char *name, size_t count) {
    json_begin_object(json, key);
    json_put_size(json, name, count);
    json_end_object(json);
}

/* Of what has been written. A prompt counts once, however many choices it has. */
static void write_usage(const Answer *answer, JsonWriter *json) {
    bool is_final = answer->ended_count == answer->choice_count;
    bool reasons = answer->options.transcript.reply.format.reasoning != REASONING_NONE;
    size_t prompt = 0;
    size_t cached = 0;
    size_t generated = 0;
    size_t reasoning = 0;

    for (uint32_t i = 0; i < answer->choice_count; i++) {
        const Choice *choice = &answer->choices[i];
        uint32_t prompt_count = request_spec(choice->request)->prompt.count;

        generated += sub_sat(choice->reader.position, prompt_count);
        if (reasons) reasoning += transcript_reasoning_tokens(choice->message.transcript);
        if (i % answer->options.samples != 0) continue;

        prompt += prompt_count;
        if (is_final) cached += request_cached_tokens(choice->request);
    }

    json_begin_object(json, "usage");
    json_put_size(json, "prompt_tokens", prompt);
    json_put_size(json, "completion_tokens", generated);
    json_put_size(json, "total_tokens", prompt + generated);
    if (is_final) put_details(json, "prompt_tokens_details", "cached_tokens", cached);
    if (reasons) put_details(json, "completion_tokens_details", "reasoning_tokens", reasoning);
    json_end_object(json);
}

static void begin_document(const Answer *answer, JsonWriter *json) {
    const AnswerOptions *options = &answer->options;
    const AnswerFormat *format = options->format;
    if (options->streams) sse_begin_data(json);

    json_begin_object(json, NULL);
    json_put_string(json, "id", answer->id);
    json_put_string(json, "object", options->streams ? format->chunk_object : format->object);
    json_put_int(json, "created", answer->created);
    json_put_string(json, "model", options->model->name);
}

/* With "choices" still open. */
static void end_document(const Answer *answer, bool has_usage, JsonWriter *json) {
    json_end_array(json);

    if (has_usage)
        write_usage(answer, json);
    else if (answer->options.streams_usage)
        json_put_null(json, "usage");

    json_end_object(json);
    if (answer->options.streams) sse_end_data(json);
}

static WriteStatus end_answer(const Answer *answer, JsonWriter *json) {
    if (!answer->options.streams) {
        end_document(answer, true, json);
        return WRITE_END;
    }

    if (answer->options.streams_usage) {
        begin_document(answer, json);
        json_begin_array(json, "choices");
        end_document(answer, true, json);
    }

    sse_begin_data(json);
    buffer_add_string(json->out, "[DONE]");
    sse_end_data(json);
    return WRITE_END;
}

static WriteStatus break_off(const Request *request, JsonWriter *json) {
    Refusal refusal;
    explain_cancellation(request, &refusal);

    sse_begin_data(json);
    openai_dialect.write_error(json, &refusal);
    sse_end_data(json);
    return WRITE_END;
}

/* Sets the span to what this choice has ready: all of it, or in a stream one generated token. */
static bool measure_span(Answer *answer, uint32_t index) {
    Choice *choice = &answer->choices[index];
    if (choice->has_ended) return false;

    /* An echo waits for the prompt's logprobs. */
    RequestProgress progress = request_progress(choice->request);
    if (progress.generated == 0 && progress.finish == FINISH_NONE) return false;

    OutputReader *reader = &answer->cursor.reader;
    *reader = choice->reader;

    uint32_t prompt_count = request_spec(choice->request)->prompt.count;
    uint32_t count = 0;
    bool is_full = false;
    OutputEvent event;
    OutputStatus status;

    while ((status = output_next(reader, &event)) == OUTPUT_TOKEN && !is_full) {
        count++;
        is_full = answer->options.streams && event.position >= prompt_count;
    }

    answer->span = (Span){
        .options = &answer->options,
        .request = choice->request,
        .choice = index,
        .token_count = count,
        .is_first = !choice->has_begun,
        .is_last = status == OUTPUT_END,
        .characters = &choice->characters,
    };
    return count > 0 || answer->span.is_last;
}

/* The choices take turns. */
static bool find_span(Answer *answer) {
    for (uint32_t tried = 0; tried < answer->choice_count; tried++) {
        uint32_t index = answer->next_choice;
        answer->next_choice = (index + 1) % answer->choice_count;
        if (measure_span(answer, index)) return true;
    }
    return false;
}

static void begin_choice(Answer *answer, JsonWriter *json) {
    if (answer->phase == PHASE_DOCUMENT_PASSES) json_begin_array(json, "choices");
    json_begin_object(json, NULL);
    json_put_int(json, "index", answer->span.choice);

    const Span *span = &answer->span;
    const Choice *choice = &answer->choices[span->choice];
    answer->phase = choice->message.transcript ? PHASE_MESSAGE : PHASE_CHOICE_PASSES;
    answer->pass = answer->options.format->choice_passes;

    /* So that a delta holds what its own token completes. */
    uint32_t limit = span->is_last ? UINT32_MAX : choice->reader.position + span->token_count;
    if (choice->message.transcript) transcript_set_limit(choice->message.transcript, limit);
}

static WriteStatus continue_message(Answer *answer, JsonWriter *json) {
    Message *message = &answer->choices[answer->span.choice].message;
    if (!message_write(message, json)) return WRITE_MORE;

    answer->span.is_last &= !message->has_held;
    answer->phase = PHASE_CHOICE_PASSES;
    return WRITE_MORE;
}

static WriteStatus begin_span(Answer *answer, JsonWriter *json) {
    if (answer->ended_count == answer->choice_count) return end_answer(answer, json);
    if (!find_span(answer)) return WRITE_WAIT;
    if (request_progress(answer->span.request).finish == FINISH_CANCELLED)
        return break_off(answer->span.request, json);

    if (answer->options.streams || answer->span.choice == 0) {
        begin_document(answer, json);
        answer->phase = PHASE_DOCUMENT_PASSES;
        answer->pass = answer->options.format->document_passes;
    } else {
        begin_choice(answer, json);
    }
    return WRITE_MORE;
}

static const char *finish_reason(const Span *span, const Transcript *transcript) {
    if (!span->is_last) return NULL;
    if (request_progress(span->request).finish == FINISH_LENGTH) return "length";
    return transcript && transcript_calls(transcript) > 0 ? "tool_calls" : "stop";
}

static void end_span(Answer *answer, JsonWriter *json) {
    const Span *span = &answer->span;
    Choice *choice = &answer->choices[span->choice];
    json_put_string(json, "finish_reason", finish_reason(span, choice->message.transcript));
    json_end_object(json);

    OutputEvent event;
    for (uint32_t i = 0; i < span->token_count; i++) output_next(&choice->reader, &event);

    choice->has_begun = true;
    choice->has_ended = span->is_last;
    answer->ended_count += span->is_last;
    answer->phase = PHASE_BETWEEN_SPANS;

    const AnswerOptions *options = &answer->options;
    if (options->streams) end_document(answer, options->counts_each_chunk, json);
}

static void open_cursor(Answer *answer, const Pass *pass) {
    const Span *span = &answer->span;
    Cursor *cursor = &answer->cursor;
    cursor->is_open = true;

    if (pass->reads_prompt) {
        output_open(&cursor->reader, span->request, NULL, true);
        cursor->tokens_left = request_spec(span->request)->prompt.count;
    } else {
        cursor->reader = answer->choices[span->choice].reader;
        cursor->tokens_left = span->token_count;
    }
}

/* Writes one piece, and returns whether the pass is over. */
static bool continue_pass(Answer *answer, const Pass *pass, JsonWriter *json) {
    const Span *span = &answer->span;
    Cursor *cursor = &answer->cursor;

    if (!cursor->is_open) {
        if (!pass->begin(span, json)) return true;
        open_cursor(answer, pass);
        return false;
    }

    if (cursor->piece == 0) {
        if (cursor->tokens_left == 0) {
            pass->end(span, json);
            cursor->is_open = false;
            return true;
        }

        CHECK(output_next(&cursor->reader, &cursor->event) == OUTPUT_TOKEN);
        cursor->tokens_left--;
    }

    bool is_written = pass->token(span, &cursor->event, cursor->piece, json);
    cursor->piece = is_written ? 0 : cursor->piece + 1;
    return false;
}

WriteStatus answer_write(void *state, JsonWriter *json) {
    Answer *answer = state;
    if (answer->phase == PHASE_BETWEEN_SPANS) return begin_span(answer, json);
    if (answer->phase == PHASE_MESSAGE) return continue_message(answer, json);

    if (*answer->pass) {
        if (continue_pass(answer, *answer->pass, json)) answer->pass++;
    } else if (answer->phase == PHASE_DOCUMENT_PASSES) {
        begin_choice(answer, json);
    } else {
        end_span(answer, json);
    }
    return WRITE_MORE;
}
