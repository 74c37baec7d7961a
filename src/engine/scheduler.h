/* scheduler.h: decides what each step runs. It never touches a tensor. Engine thread only.
 *
 * Requests run in the order that they came. When pages run out, the newest running request is
 * paused: it gives its pages back and later recomputes what the prefix cache has lost. The pool
 * holds one whole sequence, so the oldest always moves, and every request finishes.
 * Pages borrowed from another model are called back in the same way. */
#ifndef SNUG_ENGINE_SCHEDULER_H
#define SNUG_ENGINE_SCHEDULER_H

#include "engine/kv_pool.h"
#include "engine/request_state.h"

typedef struct Scheduler Scheduler;

/* With `has_states`, a cached prefix can be reused only up to a snapshot. NULL while measuring. */
Scheduler *scheduler_layout(Arena *arena, EngineSizes sizes, bool has_states);

KvPool *scheduler_pool(Scheduler *scheduler);

void scheduler_add(Scheduler *scheduler, Request *request);

/* Releases the requests that were cancelled, or with `all`, every one. */
void scheduler_drop_cancelled(Scheduler *scheduler, bool all);

/* NULL when there is nothing to run. Running streams come first; beside them, or while other
 * models wait for their turn, prompts get at most `chunk_rows` rows. */
const Step *scheduler_build(Scheduler *scheduler, uint32_t chunk_rows, bool others_wait);

/* Gives the step last built its token masks. They are first read when it is collected. */
void scheduler_add_masks(Scheduler *scheduler, const Ending *ending);

/* Takes the results of the step last built, and notifies its requests. */
void scheduler_apply(Scheduler *scheduler, const SampleResult *results, const Ending *ending);

EngineStats scheduler_stats(const Scheduler *scheduler);
const Timings *scheduler_timings(const Scheduler *scheduler);

#endif
