/* api.h: what a route that takes a body has to supply.
 * It translates the body to RequestSpecs, and the requests' output to its answer. Memory, waiting
 * and HTTP are not its concern. */
#ifndef SNUG_SERVER_API_H
#define SNUG_SERVER_API_H

#include "base/json.h"
#include "base/json_writer.h"
#include "engine/served_model.h"
#include "server/refusal.h"

/* A piece has room for one token as escaped text and as a list of bytes, and a little more. */
#define PIECE_BYTES_MAX (11 * (size_t)TOKEN_BYTES_MAX)

#define CODE_UNAVAILABLE "model_unavailable"

typedef struct Call {
    const ServedModel *model;
    json_t *body; /* An object, in the workspace. */
    Arena *workspace;
} Call;

/* A request that was understood and has no memory of its own yet. It points into the workspace. */
typedef struct Draft {
    const RequestSpec *specs;
    uint32_t spec_count; /* 0 when the answer needs no engine. */
    bool streams;        /* As server-sent events; else the answer waits for every request. */
    const void *details; /* From the API's `read` to its `layout`. */
} Draft;

typedef enum WriteStatus {
    WRITE_MORE,
    WRITE_WAIT, /* Until the engine's next notification. Only a stream waits. */
    WRITE_END,
} WriteStatus;

typedef struct Api {
    /* On the intake thread. The refusal is a 400 unless this says otherwise. */
    bool (*read)(const Call *call, Draft *draft, Refusal *refusal);

    /* Lays out all that `write` will need, since the workspace is not kept.
     * While the arena is measuring, `requests` and the result are NULL. */
    void *(*layout)(Arena *arena, const Draft *draft, Request *const *requests);

    /* Adds the next piece of the answer, of PIECE_BYTES_MAX at most. */
    WriteStatus (*write)(void *answer, JsonWriter *json);

    /* For a stream that has waited long. It may leave the writing to `write`, which is called next.
     * NULL sends a comment. */
    void (*write_keep_alive)(void *answer, JsonWriter *json);

    bool embeds; /* The kind of model that is meant where a request names none. */
} Api;

/* From the workspace. NULL, with an error, when it is full. */
void *call_take(const Call *call, size_t count, size_t item_bytes, Error *err);

/* Copies `details` to the workspace, as the draft's. */
bool call_keep_details(const Call *call, const void *details, size_t bytes, Draft *draft,
                       Error *err);

/* NULL, with an error, when the model has none. `use` says what needs it, such as "'stop'". */
const Tokenizer *call_tokenizer(const Call *call, const char *use, Error *err);

/* An array of ids that are all in the vocabulary. `name` is for messages. */
bool call_read_tokens(const Call *call, const json_t *array, const char *name, Tokens *tokens,
                      Error *err);

/* Refuses a prompt that is empty or too long, and shortens `max_tokens` to the context left. */
bool call_fit_context(const Call *call, RequestSpec *spec, Refusal *refusal);

/* False, with a 503, while the model is unavailable. */
bool check_available(const ServedModel *model, Refusal *refusal);

/* Why the engine ended a request whose client is still there. */
void explain_cancellation(const Request *request, Refusal *refusal);

#endif
