/* engine.h: runs requests on one model, alone or in turns with others. Nothing here allocates. */
#ifndef SNUG_ENGINE_ENGINE_H
#define SNUG_ENGINE_ENGINE_H

#include "engine/pace.h"
#include "engine/request.h"

typedef struct Engine Engine;
typedef struct PageBlocks PageBlocks;
typedef struct Pipeline Pipeline;

/* What the flags and the plan fix. */
typedef struct EngineSizes {
    uint32_t max_model_len;
    uint32_t kv_tokens; /* Whole pages. */
    uint32_t max_num_seqs;
    uint32_t max_num_batched_tokens;
    uint32_t borrowed_tokens; /* The most that it may take of other models' pools. Whole pages. */
    uint32_t depth_max;       /* The most steps in flight; 0 or 1 for one. */

    bool forgets_prefixes; /* No request starts from the pages of another. */
    bool speculates;       /* See draft.h. Not for a model with recurrent states. */
} EngineSizes;

static inline uint32_t engine_kv_tokens_max(EngineSizes sizes) {
    return sizes.kv_tokens + sizes.borrowed_tokens;
}

static inline uint32_t engine_depth_max(EngineSizes sizes) {
    return max_u32(sizes.depth_max, 1);
}

/* A window or a fixed state cannot be rewound, so the prefix cache keeps copies: this many. */
static inline uint32_t engine_snapshot_count(EngineSizes sizes) {
    return sizes.forgets_prefixes ? 0 : min_u32(max_u32(sizes.max_num_seqs / 2, 4), 32);
}

/* All that an engine knows of its model. */
typedef struct EngineModel {
    uint32_t vocab_size;
    uint32_t embedding_dims;       /* 0 for a model that writes text. */
    bool has_states;               /* In any of its stages. */
    const PageBlocks *page_blocks; /* NULL without a stage in this process. */
} EngineModel;

/* NULL while the arena is measuring. It is suspended until it has a pipeline. */
Engine *engine_layout(Arena *arena, EngineModel model, EngineSizes sizes);

/* Before it starts, in place of any earlier one. `depth` is as for engine_resume, or 0 to leave the
 * engine suspended. The pipeline lasts until the engine has stopped. */
void engine_set_pipeline(Engine *engine, Pipeline *pipeline, uint32_t depth);

/* Before either starts: has `engine` take turns with `first` and those that joined it, on one
 * thread, so that they can share scratch. Stages with blocks of pages share those too. */
void engine_join(Engine *engine, Engine *first);

/* The dimensions of its embeddings, or 0 for a model that writes text. */
uint32_t engine_embedding_dims(const Engine *engine);

/* Before the first request. `tokenizer` may be NULL; both outlive the engine. */
void engine_set_ending(Engine *engine, const Tokenizer *tokenizer, Tokens eos);

/* Called on the engine's thread with no lock held, when a request has more to read; keep it short.
 * `released` comes exactly once, last: from then on the engine never touches the request. */
typedef struct Listener {
    void (*notify)(void *context, bool released);
    void *context;

    /* Optional: after each step, once all its listeners were notified. A reader that is woken any
     * sooner takes the engine's core for one request at a time. */
    void (*step_ended)(void *context);
} Listener;

/* From any thread. The queue is linked through the requests, so it is never full. */
void engine_submit(Engine *engine, Request *request, Listener listener);

/* From any thread, while the request's memory lasts. It is released once the steps that are in
 * flight have been collected. */
void engine_cancel(Engine *engine, Request *request);

/* Stops submitting steps; those in flight are still collected. This and the next two are for any
 * thread, and may be called from inside the pipeline's own calls.
 *
 * With no `reason`, requests are taken and wait for as long as it lasts. With one, which is copied,
 * the model is unavailable: the server refuses new requests with it, and those that the engine
 * holds end with it `grace_seconds` later. A new reason does not put that off. */
void engine_suspend(Engine *engine, const char *reason, double grace_seconds);

#define ENGINE_GRACE_SECONDS 60

/* Ends a suspension, or only changes how many steps may be in flight: from 1 to `depth_max`. */
void engine_resume(Engine *engine, uint32_t depth);

/* False, with the reason, while the model is unavailable. */
bool engine_check_available(Engine *engine, Error *err);

/* For a finished request: true, with the reason, if its grace period ran out. */
bool engine_gave_up_on(const Request *request, Error *err);

typedef struct EngineStats {
    uint32_t running;
    uint32_t waiting;
    uint32_t kv_tokens_used; /* In pages that running requests hold, borrowed ones too. */
    uint64_t steps;
    uint64_t pauses;
    uint64_t losses; /* Of the pipeline. */
    uint64_t prompt_tokens;
    uint64_t cached_tokens;
    uint64_t generated_tokens;
    uint64_t drafted_tokens;
    uint64_t accepted_tokens; /* Of those drafted. */
} EngineStats;

/* From any thread, as of the last step. */
EngineStats engine_stats(Engine *engine);

/* Runs the steps of an engine, and of those joined to it, on a thread of their own. Stopping
 * cancels and releases every request, those submitted afterwards too, from inside engine_submit. */
bool engine_start(Engine *engine, Error *err);
void engine_stop(Engine *engine);

/* In place of that thread: one turn on the caller's, which fills a pipeline and collects its oldest
 * step. False when there was no step to run. */
bool engine_step(Engine *engine);

/* Turns, chunks and the grace period follow this clock. The default is os_seconds. */
typedef struct EngineClock {
    double (*seconds)(void *context);
    void *context;
} EngineClock;

void engine_set_clock(Engine *engine, EngineClock clock);

#endif
