/* engine.h: runs requests on one model. Nothing here allocates. */
#ifndef SNUG_ENGINE_ENGINE_H
#define SNUG_ENGINE_ENGINE_H

#include "engine/request.h"

typedef struct Engine Engine;

/* Called on the engine's thread with no lock held, when a request has more to read; keep it short.
 * `released` comes exactly once, last: from then on the engine never touches the request. */
typedef struct Listener {
    void (*notify)(void *context, bool released);
    void *context;
} Listener;

/* From any thread. The queue is linked through the requests, so it is never full. */
void engine_submit(Engine *engine, Request *request, Listener listener);

/* From any thread, while the request's memory lasts. It is released within a step. */
void engine_cancel(Engine *engine, Request *request);

typedef struct EngineStats {
    uint32_t running;
    uint32_t waiting;
    uint32_t kv_tokens_used; /* In pages that running requests hold. */
    uint64_t steps;
    uint64_t pauses;
    uint64_t prompt_tokens;
    uint64_t cached_tokens;
    uint64_t generated_tokens;
} EngineStats;

/* From any thread, as of the last step. */
EngineStats engine_stats(Engine *engine);

/* Runs steps on a thread of its own. Stopping cancels and releases every request, those submitted
 * afterwards too. */
bool engine_start(Engine *engine, Error *err);
void engine_stop(Engine *engine);

/* In place of that thread: one step on the caller's. False when there was nothing to do. */
bool engine_step(Engine *engine);

#endif
