/* roster.h: the requests that an engine holds, and which of them run. Engine thread only.
 *
 * Requests run in the order that they came. When pages run out, the newest running request is
 * paused: it gives its pages back and later recomputes what the prefix cache has lost. The pool
 * holds one whole sequence, so the oldest always moves, and every request finishes.
 * Pages borrowed from another model are called back in the same way.
 *
 * Stages run steps in order, so pages and slots may pass on while steps in flight still use them.
 * A request may not: it is neither started again nor released until its steps are back. */
#ifndef SNUG_ENGINE_ROSTER_H
#define SNUG_ENGINE_ROSTER_H

#include "engine/sequence.h"

typedef struct Roster {
    Cache cache;

    Sequence **running; /* Oldest first. Those past the count are spare, and have no request. */
    uint32_t running_count;
    uint32_t running_max;

    RequestQueue waiting;
    RequestQueue leaving; /* Finished, with steps in flight. */

    EngineStats totals;
    Timings timings;
} Roster;

/* NULL while the arena is measuring. */
Roster *roster_layout(Arena *arena, EngineSizes sizes, bool has_states);

/* Starts the first waiting request, with pages for all the tokens that it has so far. `restore`
 * gets the snapshot that it starts from. NULL if it cannot start yet. */
Sequence *roster_admit(Roster *roster, uint32_t *restore);

void roster_pause_newest(Roster *roster);

/* Puts every running request back to wait, and empties the prefix cache. */
void roster_forget_cache(Roster *roster);

/* Tells the request's listener of new tokens. */
void roster_notify(Roster *roster, Request *request);

/* Releases those that have finished, as far as their steps are back. */
void roster_release_finished(Roster *roster);

/* First finishes the requests that were cancelled. */
void roster_drop_cancelled(Roster *roster);

/* Likewise for all. `culprit` is an engine whose model is unavailable, or NULL. */
void roster_drop_all(Roster *roster, Engine *culprit);

#endif
