/* shortlist.h: the best few of a stream of scored positions, in fixed room and linear time.
 * Positions are offered in rising order and stay in it. Of equal scores, the earlier wins. */
#ifndef SNUG_BACKEND_CPU_LATENT_SHORTLIST_H
#define SNUG_BACKEND_CPU_LATENT_SHORTLIST_H

#include "base/arena.h"
#include "base/dtype.h"

typedef struct Candidate {
    uint32_t merit;
    uint32_t position;
} Candidate;

typedef struct Shortlist {
    Candidate *candidates; /* Room for twice `wanted`. */
    uint32_t count;
    uint32_t wanted;
    uint64_t merit_min; /* Anything less can no longer win. */
} Shortlist;

/* An empty one. */
Shortlist shortlist_layout(Arena *arena, uint32_t wanted);

/* Leaves the best `wanted`, or all of them if there are fewer. */
void shortlist_trim(Shortlist *list);

/* Integers in the order of the scores. Even a NaN has a place, so that a list always fills. */
static inline uint32_t merit_of(float score) {
    uint32_t bits = float_bits(score);
    return bits >> 31 ? ~bits : bits | 1U << 31;
}

static inline void shortlist_offer(Shortlist *list, Candidate candidate) {
    if (candidate.merit < list->merit_min) return;

    list->candidates[list->count++] = candidate;
    if (list->count == 2 * list->wanted) shortlist_trim(list);
}

#endif
