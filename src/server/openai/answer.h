/* answer.h: writes a list of choices piece by piece, as one document or as a stream of them.
 *
 * Both are made of spans: runs of one choice's tokens, each becoming one item of "choices". A whole
 * answer has a span for each choice, and a stream has one for each token. The fields of a span are
 * parallel lists, so a format is a series of passes that each read the span again. */
#ifndef SNUG_SERVER_OPENAI_ANSWER_H
#define SNUG_SERVER_OPENAI_ANSWER_H

#include "engine/output.h"
#include "server/chat/turn.h"

typedef struct AnswerFormat AnswerFormat;

typedef struct AnswerOptions {
    const AnswerFormat *format;
    const ServedModel *model;
    uint32_t samples; /* Choices for each prompt. */
    bool streams;
    bool streams_usage;
    bool counts_each_chunk; /* Its usage so far. */
    bool echo;
    bool token_ids;
    bool names_by_id;          /* In logprobs. */
    TranscriptSpec transcript; /* For a format that has messages. */
} AnswerOptions;

typedef struct Span {
    const AnswerOptions *options;
    const Request *request;
    uint32_t choice;
    uint32_t token_count;
    bool is_first;      /* Of its choice. */
    bool is_last;       /* Likewise. */
    size_t *characters; /* The choice's running count, for the pass that needs one. */
} Span;

typedef struct Pass {
    /* Returns false, perhaps after writing a null, to leave out the rest. */
    bool (*begin)(const Span *span, JsonWriter *json);

    /* Called with `piece` at 0, 1 and so on, until it returns true. */
    bool (*token)(const Span *span, const OutputEvent *event, uint32_t piece, JsonWriter *json);

    void (*end)(const Span *span, JsonWriter *json);
    bool reads_prompt; /* In place of the span's tokens. */
} Pass;

struct AnswerFormat {
    const char *id_prefix;
    const char *object;
    const char *chunk_object;
    bool has_messages; /* One goes before the passes of each choice. */

    /* Each list ends with NULL. The first goes before "choices", over the document's first span. */
    const Pass *const *document_passes;
    const Pass *const *choice_passes;
};

/* An Api's `layout` and `write`, for a draft whose details are AnswerOptions. */
void *answer_layout(Arena *arena, const Draft *draft, Request *const *requests);
WriteStatus answer_write(void *state, JsonWriter *json);

#endif
