/* Turns lenders into the candidates of a chain, by what the layout says that each can hold. */
#include "cluster/allocate/allocate.h"

#include <math.h>

#include "cluster/allocate/chain.h"
#include "plan/search/weighing.h"

/* Stands for the machine that would make the model fit. */
#define MISSING LENDERS_MAX

/* A layer that moves has a penalty of 1, and a missing KiB outweighs them all. */
#define MISSING_KIB_PENALTY ((int64_t)2 * LAYERS_MAX)
#define LAYER_KIB_MAX ((size_t)1 << 38)

/* Bounds on what a lender says of itself. */
#define THREADS_MAX 65536
#define SPEED_MIN 1e6
#define HOP_SECONDS_MAX 60

typedef struct LayerSize {
    size_t read_bytes; /* By one token. */
    size_t held_bytes;
} LayerSize;

struct Allocator {
    const Subject *subject;
    StageSpec whole;
    size_t extra_bytes;

    Weighings weighings;
    LayerSize *sizes;
    ChainSearch search;
};

Allocator *allocator_layout(Arena *arena, uint32_t layer_count) {
    Allocator allocator = {.sizes = arena_take(arena, layer_count, sizeof *allocator.sizes)};
    chain_search_layout(&allocator.search, arena, layer_count);
    return arena_keep(arena, &allocator, sizeof allocator);
}

static Footprint measure(Allocator *allocator, const Lender *lender, LayerRange layers) {
    StageSpec spec = allocator->whole;
    spec.layers = layers;
    spec.device = lender->kind == DEVICE_CPU ? NULL : gpu_imagined();
    spec.thread_count = min_u32(max_u32(lender->thread_count, 1), THREADS_MAX);

    return weighings_measure(&allocator->weighings, allocator->subject, &spec, true);
}

static LenderDemand demand_of(Allocator *allocator, const Lender *lender, LayerRange layers) {
    Footprint footprint = measure(allocator, lender, layers);
    return lender_demand(lender, &footprint, allocator->extra_bytes);
}

static bool can_hold(Allocator *allocator, const Lender *lender, LayerRange layers) {
    LenderDemand demand = demand_of(allocator, lender, layers);
    return lender_holds(lender, demand.device.total, demand.host.total);
}

static bool size_layers(Allocator *allocator, Error *err) {
    StageSpec spec = allocator->whole;

    for (uint32_t i = 0; i < allocator->search.layer_count; i++) {
        Footprint footprint;
        spec.layers = (LayerRange){i, i + 1};
        if (!subject_measure(allocator->subject, &spec, &footprint, err)) return false;

        size_t weights = footprint.used[REGION_WEIGHTS];
        allocator->sizes[i] = (LayerSize){sub_sat(weights, footprint.idle_bytes),
                                          add_sat(weights, footprint.used[REGION_KV_CACHE])};
    }
    return true;
}

bool allocator_open(Allocator *allocator, const Subject *subject, const StageSpec *whole,
                    size_t extra_bytes, Error *err) {
    uint32_t layer_count = allocator->search.layer_count;
    CHECK(layer_count == subject->shape.layer_count);

    allocator->subject = subject;
    allocator->whole = *whole;
    allocator->whole.layers = (LayerRange){0, layer_count};
    allocator->whole.device = NULL;
    allocator->whole.omits_front = true;
    allocator->extra_bytes = extra_bytes;

    if (!size_layers(allocator, err)) return false;

    /* Every way of weighing is used now, as its first use allocates. */
    static const Lender kinds[] = {{.kind = DEVICE_CPU}, {.kind = DEVICE_GPU}};
    for (size_t i = 0; i < COUNT(kinds); i++) {
        measure(allocator, &kinds[i], allocator->whole.layers);
        measure(allocator, &kinds[i], (LayerRange){0, 1});
    }
    return true;
}

void allocator_close(Allocator *allocator) {
    weighings_free(&allocator->weighings);
}

static bool is_held(const Lender *lender, uint32_t layer) {
    return lender->held.first <= layer && layer < lender->held.end;
}

/* A longer range can take less than a shorter one, which passes its rows on. So the ranges that
 * matter most are asked about by name. */
static void allow_if_fits(Allocator *allocator, const Lender *lender, LayerRange layers,
                          uint16_t *earliest) {
    if (layers.first >= layers.end || layers.end > allocator->search.layer_count ||
        !can_hold(allocator, lender, layers))
        return;

    for (uint32_t end = layers.first + 1; end <= layers.end; end++)
        earliest[end] = (uint16_t)min_u32(earliest[end], layers.first);
}

/* False if it can hold no layer at all. */
static bool find_reach(Allocator *allocator, const Lender *lender, uint16_t *earliest) {
    uint32_t layer_count = allocator->search.layer_count;
    uint32_t first = earliest[0] = 0;

    for (uint32_t end = 1; end <= layer_count; end++) {
        while (first < end && !can_hold(allocator, lender, (LayerRange){first, end})) first++;
        earliest[end] = (uint16_t)first;
    }

    allow_if_fits(allocator, lender, allocator->whole.layers, earliest);
    allow_if_fits(allocator, lender, lender->held, earliest);

    for (uint32_t end = 1; end <= layer_count; end++)
        if (earliest[end] < end) return true;
    return false;
}

/* fmin and fmax drop a NaN. */
static void add_lender(Allocator *allocator, const Lender *lenders, uint32_t index) {
    const Lender *lender = &lenders[index];
    ChainSearch *search = &allocator->search;
    Candidate *candidate = &search->candidates[search->candidate_count];
    if (!find_reach(allocator, lender, candidate->earliest)) return;

    search->candidate_count++;
    candidate->lender = index;
    candidate->hop_seconds = fmax(fmin(lender->hop_seconds, HOP_SECONDS_MAX), 0);

    double speed = fmax(lender->bytes_per_second, SPEED_MIN);
    Cost sum = candidate->sums[0] = (Cost){0};

    for (uint32_t i = 0; i < search->layer_count; i++) {
        sum.penalty += !is_held(lender, i);
        sum.seconds += (double)allocator->sizes[i].read_bytes / speed;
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
        size_t kib = min_size(allocator->sizes[i].held_bytes / KIB + 1, LAYER_KIB_MAX);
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

/* The search takes any part of a range that fits to fit too. This finds where one does not, and
 * rules it out. */
static bool confirm(Allocator *allocator, const Lender *lenders, const Chain *chain) {
    for (const Link *link = chain->links; link < chain->links + chain->link_count; link++) {
        const Candidate *candidate = &allocator->search.candidates[chain->order[link->place]];
        if (candidate->lender == MISSING ||
            can_hold(allocator, &lenders[candidate->lender], link->layers))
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
            Lender cpu = {.kind = DEVICE_CPU, .thread_count = allocator->whole.thread_count};
            allocation->missing_bytes = demand_of(allocator, &cpu, link->layers).device.total;
        } else {
            allocation->stages[allocation->stage_count++] = (Allotment){
                index, link->layers, demand_of(allocator, &lenders[index], link->layers)};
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
