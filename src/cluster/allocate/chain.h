/* chain.h: the cheapest way to cut a row of layers between candidates, each used at most once.
 * It knows costs and limits, and nothing of models or memory.
 *
 * For candidates in a given order, the best choice and cuts are found exactly. The order is
 * improved by seeded trials, within a fixed amount of work. */
#ifndef SNUG_CLUSTER_ALLOCATE_CHAIN_H
#define SNUG_CLUSTER_ALLOCATE_CHAIN_H

#include "cluster/allocate/lender.h"

/* The lenders, and the machine that is missing. */
#define CANDIDATES_MAX (LENDERS_MAX + 1)

/* Any `penalty` outweighs all `seconds`. */
typedef struct Cost {
    int64_t penalty;
    double seconds;
} Cost;

typedef struct Candidate {
    uint32_t lender;
    double hop_seconds;

    /* By the end of a range. It may start at `earliest` or later, and costs the hop and the
     * difference between the `sums` at its two ends. */
    uint16_t *earliest;
    Cost *sums;
} Candidate;

typedef struct Link {
    uint32_t place; /* Its candidate's, in the order. */
    LayerRange layers;
} Link;

typedef struct Chain {
    uint16_t order[CANDIDATES_MAX];
    Link links[CANDIDATES_MAX]; /* In the order of their layers. */
    uint32_t link_count;
    Cost cost;
} Chain;

typedef struct ChainSearch {
    uint32_t layer_count;
    Candidate candidates[CANDIDATES_MAX]; /* One of them must be able to take any range. */
    uint32_t candidate_count;

    uint64_t seed;
    size_t trials_left;

    Cost *cheapest;   /* To cover the layers up to each end. */
    uint16_t *starts; /* For each place and end: where its range starts, or the end for none. */
    struct Opening *openings;
} ChainSearch;

void chain_search_layout(ChainSearch *search, Arena *arena, uint32_t layer_count);

/* Once the candidates are filled in: gives the search its allowance of work. */
void chain_search_begin(ChainSearch *search);

/* From the order that `chain` has. Call it again after raising an `earliest`. */
void chain_improve(ChainSearch *search, Chain *chain);

#endif
