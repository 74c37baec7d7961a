/* scheduler.h: decides what each step runs. It never touches a tensor. Engine thread only.
 *
 * Several steps may be in flight. The streams are spread evenly over them, and a prompt's chunks
 * follow each other without waiting: stages run steps in order, so what one step puts in the cache
 * is there for the next. */
#ifndef SNUG_ENGINE_SCHEDULER_H
#define SNUG_ENGINE_SCHEDULER_H

#include "engine/flight.h"
#include "engine/roster.h"

typedef struct Scheduler Scheduler;

/* With `has_states`, a cached prefix can be reused only up to a snapshot. NULL while measuring. */
Scheduler *scheduler_layout(Arena *arena, EngineSizes sizes, bool has_states);

Roster *scheduler_roster(const Scheduler *scheduler);
KvPool *scheduler_pool(const Scheduler *scheduler);

void scheduler_add(Scheduler *scheduler, Request *request);

typedef struct StepLimits {
    uint32_t depth; /* The most steps in flight. */

    /* Running streams come first; beside them, or while other models wait for their turn, prompts
     * get at most `chunk_rows` rows. */
    uint32_t chunk_rows;
    bool others_wait;
} StepLimits;

/* One more step, which is in flight from then on. NULL when nothing can run yet. */
Flight *scheduler_build(Scheduler *scheduler, StepLimits limits);

/* Whether `depth_max` steps are in flight. No request may leave the roster until one is back. */
bool scheduler_is_full(const Scheduler *scheduler);

/* NULL when no step is in flight. */
const Flight *scheduler_oldest(const Scheduler *scheduler);

/* Takes the results of the oldest step, and notifies its requests. */
void scheduler_apply(Scheduler *scheduler, const SampleResult *results, const Ending *ending);

/* Gives up the steps in flight and all that is cached. The requests will run again, with the
 * tokens that they have so far. */
void scheduler_start_over(Scheduler *scheduler);

EngineStats scheduler_stats(const Scheduler *scheduler);

#endif
