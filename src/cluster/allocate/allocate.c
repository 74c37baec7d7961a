/* Turns lenders into the candidates of a chain, by what the layout says that each can hold. */
#include "cluster/allocate/allocate.h"

#include <math.h>

#include "cluster/allocate/chain.h"
#include "cluster/allocate/gauge.h"

/* Stands for the machine that would make the model fit. */
#define MISSING LENDERS_MAX

/* A layer that moves has a penalty of 1, and a missing KiB outweighs them all. */
#define MISSING_KIB_PENALTY ((int64_t)2 * LAYERS_MAX)
#define LAYER_KIB_MAX ((size_t)1 << 38)

/* Bounds on what a lender says of itself. */
#define SPEED_MIN 1e6
#define HOP_SECONDS_MAX 60

struct Allocator {
    Gauge gauge;
    ChainSearch search;
};

Allocator *allocator_layout(Arena *arena, uint32_t layer_count) {
    Allocator allocator = {.gauge = gauge_layout(arena, layer_count)};
    chain_search_layout(&allocator.search, arena, layer_count);
    return arena_keep(arena, &allocator, sizeof allocator);
}

bool allocator_open(Allocator *allocator, const Subject *subject, const StageSpec *whole,
                    size_t extra_bytes, Error *err) {
    return gauge_open(&allocator->gauge, subject, whole, extra_bytes, err);
}

void allocator_close(Allocator *allocator) {
    gauge_close(&allocator->gauge);
}

static bool is_held(const Lender *lender, uint32_t layer) {
    return lender->held.first <= layer && layer < lender->held.end;
}

/* fmin and fmax drop a NaN. */
static void add_lender(Allocator *allocator, const Lender *lenders, uint32_t index) {
    const Lender *lender = &lenders[index];
    ChainSearch *search = &allocator->search;
    Candidate *candidate = &search->candidates[search->candidate_count];
    if (!gauge_reach(&allocator->gauge, lender, candidate->earliest)) return;

    search->candidate_count++;
    candidate->lender = index;
    candidate->hop_seconds = fmax(fmin(lender->hop_seconds, HOP_SECONDS_MAX), 0);

    double speed = fmax(lender->bytes_per_second, SPEED_MIN);
    Cost sum = candidate->sums[0] = (Cost){0};

    for (uint32_t i = 0; i < search->layer_count; i++) {
        sum.penalty += !is_held(lender, i);
        sum.seconds += (double)allocator->gauge.sizes[i].read_bytes / speed;
        candidate->sums[i + 1] = sum;
    }
}

static void add_missing(Allocator *allocator) {
    ChainSearch *search = &allocator->search;
    Candidate *candidate = &search->candidates[search->candidate_count++];
    candidate->lender = MISSING;
    candidate->hop_seconds = 0;

    Cost sum = candidate->sums[0] = (Cost){0};
    memset(candidate->earliest, 0, (search->layer_count + 1) * sizeof *candidate->earliest);

    for (uint32_t i = 0; i < search->layer_count; i++) {
        size_t kib = min_size(allocator->gauge.sizes[i].held_bytes / KIB + 1, LAYER_KIB_MAX);
        sum.penalty += (int64_t)kib * MISSING_KIB_PENALTY;
        candidate->sums[i + 1] = sum;
    }
}

/* The layers that no candidate holds. */
static uint32_t list_orphans(const ChainSearch *search, const Lender *lenders, uint16_t *orphans) {
    uint32_t count = 0;

    for (uint32_t layer = 0; layer < search->layer_count; layer++) {
        bool has_holder = false;
        for (uint32_t i = 0; i < search->candidate_count; i++) {
            uint32_t lender = search->candidates[i].lender;
            has_holder |= lender != MISSING && is_held(&lenders[lender], layer);
        }
        if (!has_holder) orphans[count++] = (uint16_t)layer;
    }
    return count;
}

/* Lenders stay in the order of what they hold, and the others are spread over the gaps. */
static void order_by_holdings(const ChainSearch *search, const Lender *lenders, uint16_t *order) {
    uint16_t orphans[LAYERS_MAX];
    uint32_t orphan_count = list_orphans(search, lenders, orphans);
    uint64_t middles[CANDIDATES_MAX]; /* In halves of a layer. */

    for (uint32_t i = 0; i < search->candidate_count; i++) {
        uint32_t lender = search->candidates[i].lender;
        LayerRange held = lender == MISSING ? (LayerRange){0} : lenders[lender].held;

        if (held.first >= held.end && orphan_count > 0) {
            held.first = orphans[i * orphan_count / search->candidate_count];
            held.end = held.first + 1;
        }
        middles[i] = (uint64_t)held.first + held.end;

        uint32_t place = i;
        for (; place > 0 && middles[order[place - 1]] > middles[i]; place--)
            order[place] = order[place - 1];
        order[place] = (uint16_t)i;
    }
}

/* Measures each range of the chain, and rules out the first that does not fit after all. */
static bool confirm(Allocator *allocator, const Lender *lenders, const Chain *chain) {
    for (const Link *link = chain->links; link < chain->links + chain->link_count; link++) {
        const Candidate *candidate = &allocator->search.candidates[chain->order[link->place]];
        if (candidate->lender == MISSING ||
            gauge_fits(&allocator->gauge, &lenders[candidate->lender], link->layers))
            continue;

        candidate->earliest[link->layers.end] = (uint16_t)(link->layers.first + 1);
        return false;
    }
    return true;
}

static void allot(Allocator *allocator, const Lender *lenders, const Chain *chain,
                  Allocation *allocation) {
    *allocation =
        (Allocation){.token_seconds = chain->cost.seconds,
                     .moved_layers = (uint32_t)(chain->cost.penalty % MISSING_KIB_PENALTY)};

    for (const Link *link = chain->links; link < chain->links + chain->link_count; link++) {
        uint32_t index = allocator->search.candidates[chain->order[link->place]].lender;

        if (index == MISSING) {
            Lender cpu = {.kind = DEVICE_CPU, .thread_count = allocator->gauge.whole.thread_count};
            allocation->missing_bytes =
                gauge_demand(&allocator->gauge, &cpu, link->layers).device.total;
        } else {
            allocation->stages[allocation->stage_count++] =
                (Allotment){index, link->layers,
                            gauge_demand(&allocator->gauge, &lenders[index], link->layers)};
        }
    }
}

void allocator_place(Allocator *allocator, const Lender *lenders, uint32_t lender_count,
                     Allocation *allocation) {
    CHECK(lender_count <= LENDERS_MAX);
    ChainSearch *search = &allocator->search;

    search->candidate_count = 0;
    for (uint32_t i = 0; i < lender_count; i++) add_lender(allocator, lenders, i);
    add_missing(allocator);

    Chain chain = {0};
    order_by_holdings(search, lenders, chain.order);
    chain_search_begin(search);

    do chain_improve(search, &chain);
    while (!confirm(allocator, lenders, &chain));

    allot(allocator, lenders, &chain, allocation);
}
