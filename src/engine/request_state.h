/* request_state.h: the inside of a request, for the engine's own files. */
#ifndef SNUG_ENGINE_REQUEST_STATE_H
#define SNUG_ENGINE_REQUEST_STATE_H

#include <stdatomic.h>

#include "engine/engine.h"
#include "engine/step.h"
#include "engine/stop_string.h"
#include "engine/timings.h"
#include "text/grammar/masker.h"

struct Request {
    RequestSpec spec;

    /* Written by the engine, and then published through `progress`. */
    uint32_t *tokens; /* The prompt and then the output. */
    float *logprobs;  /* By position, from `first_scored` on. */
    TokenScore *top;  /* spec.top_logprobs for each of those. */
    float *embedding;
    uint32_t first_scored;
    uint32_t top_count;
    uint32_t cached_tokens;
    Text matched_stop;
    Engine *given_up_by; /* If it was cancelled because that engine's model was unavailable. */

    _Atomic uint64_t progress; /* A packed RequestProgress, so that it is read as one. */
    _Atomic bool cancelled;

    /* The engine's alone. */
    Listener listener;
    RequestTimes times;
    Request *next;
    uint32_t length;
    uint32_t next_scored; /* The first position that still lacks its logprobs. */
    uint32_t steps_in_flight;
    bool has_run;
    Matcher *matcher; /* With a grammar. */
    StopString *stops;
    size_t text_bytes;
    bool at_text_start;
};

/* First in, first out, linked through the requests. */
typedef struct RequestQueue {
    Request *first;
    Request *last;
    uint32_t count;
} RequestQueue;

void queue_push(RequestQueue *queue, Request *request);
void queue_push_front(RequestQueue *queue, Request *request);
Request *queue_pop(RequestQueue *queue); /* NULL when empty. */

/* What a model's own files say about ending a text. */
typedef struct Ending {
    const Tokenizer *tokenizer; /* May be NULL. */
    Tokens eos;
    Masker *masker;
} Ending;

/* A mask is for one position, so such a request takes no draft. */
bool request_is_masked(const Request *request);

/* The tokens that may come next, or NULL for all. It lasts for the step. */
const uint64_t *request_mask(Request *request, const Ending *ending);

/* Records an embedding or a prompt token's logprobs, or appends a sampled token and publishes it.
 */
void request_accept(Request *request, const Sample *sample, const SampleResult *result,
                    const Ending *ending);

void request_finish(Request *request, Finish finish);

static inline bool request_has_finished(const Request *request) {
    return request_progress(request).finish != FINISH_NONE;
}

/* The text of the token at `position`. Clears `at_text_start` once there is some. */
Text request_token_text(const Request *request, const Tokenizer *tokenizer, uint32_t position,
                        bool *at_text_start);

#endif
