#include "cluster/allocate/chain.h"

#include "base/hash.h"

/* Of a candidate and a layer. About ten milliseconds. */
#define SEARCH_STEPS 2000000

#define TRIALS_PER_PAIR 32
#define CHANGES_MAX 3

#define UNREACHED INT64_MAX

/* Where a range may start, and the cost of all before it less the candidate's sum there. */
typedef struct Opening {
    Cost cost;
    uint16_t first;
} Opening;

void chain_search_layout(ChainSearch *search, Arena *arena, uint32_t layer_count) {
    size_t ends = (size_t)layer_count + 1;
    search->layer_count = layer_count;

    for (Candidate *candidate = search->candidates; candidate < search->candidates + CANDIDATES_MAX;
         candidate++) {
        candidate->earliest = arena_take(arena, ends, sizeof *candidate->earliest);
        candidate->sums = arena_take(arena, ends, sizeof *candidate->sums);
    }

    search->cheapest = arena_take(arena, ends, sizeof *search->cheapest);
    search->starts = arena_take(arena, CANDIDATES_MAX * ends, sizeof *search->starts);
    search->openings = arena_take(arena, ends, sizeof *search->openings);
}

void chain_search_begin(ChainSearch *search) {
    size_t count = search->candidate_count;
    search->seed = 0;
    search->trials_left =
        min_size(TRIALS_PER_PAIR * count * count, SEARCH_STEPS / (count * search->layer_count));
}

static bool is_cheaper(Cost a, Cost b) {
    return a.penalty < b.penalty || (a.penalty == b.penalty && a.seconds < b.seconds);
}

/* Lets one more candidate end the chain. The openings within its reach are kept in order of cost,
 * which makes this linear in the layers. */
static void extend(const ChainSearch *search, const Candidate *candidate, uint16_t *starts) {
    Opening *front = search->openings;
    Opening *back = front;

    for (uint32_t end = 0; end <= search->layer_count; end++) {
        Cost before = search->cheapest[end];
        Cost sum = candidate->sums[end];
        starts[end] = (uint16_t)end;

        while (front < back && front->first < candidate->earliest[end]) front++;
        if (front < back) {
            Cost cost = {front->cost.penalty + sum.penalty,
                         front->cost.seconds + sum.seconds + candidate->hop_seconds};
            if (is_cheaper(cost, before)) {
                search->cheapest[end] = cost;
                starts[end] = front->first;
            }
        }
        if (before.penalty == UNREACHED) continue;

        Opening opening = {{before.penalty - sum.penalty, before.seconds - sum.seconds},
                           (uint16_t)end};
        while (front < back && !is_cheaper(back[-1].cost, opening.cost)) back--;
        *back++ = opening;
    }
}

static uint16_t *starts_at(const ChainSearch *search, uint32_t place) {
    return search->starts + (size_t)place * (search->layer_count + 1);
}

static void trace_links(const ChainSearch *search, Chain *chain) {
    Link *first_link = chain->links + CANDIDATES_MAX;

    for (uint32_t place = search->candidate_count, end = search->layer_count; end > 0;) {
        CHECK(place > 0);
        uint32_t first = starts_at(search, --place)[end];
        if (first < end) *--first_link = (Link){place, {first, end}};
        end = first;
    }

    chain->link_count = (uint32_t)(chain->links + CANDIDATES_MAX - first_link);
    memmove(chain->links, first_link, chain->link_count * sizeof *first_link);
}

static void cut(const ChainSearch *search, Chain *chain) {
    search->cheapest[0] = (Cost){0};
    for (uint32_t end = 1; end <= search->layer_count; end++)
        search->cheapest[end] = (Cost){.penalty = UNREACHED};

    for (uint32_t place = 0; place < search->candidate_count; place++)
        extend(search, &search->candidates[chain->order[place]], starts_at(search, place));

    chain->cost = search->cheapest[search->layer_count];
    trace_links(search, chain);
}

static uint32_t draw(ChainSearch *search, uint32_t bound) {
    CHECK(bound > 0);
    return (uint32_t)(hash_mix(search->seed++) % bound);
}

/* Most candidates of a large cluster stand by, and moving those among themselves changes nothing.
 * The two ends matter most, as the embedding and the head are there. */
static uint32_t draw_place(ChainSearch *search, const Chain *chain) {
    switch (draw(search, 6)) {
    case 0: return 0;
    case 1: return search->candidate_count - 1;
    case 2:
    case 3: return chain->links[draw(search, chain->link_count)].place;
    default: return draw(search, search->candidate_count);
    }
}

static void swap(uint16_t *order, uint32_t a, uint32_t b) {
    uint16_t kept = order[a];
    order[a] = order[b];
    order[b] = kept;
}

static void change_order(ChainSearch *search, Chain *chain) {
    uint32_t from = draw_place(search, chain);
    uint32_t to = draw_place(search, chain);

    if (draw(search, 2)) {
        swap(chain->order, from, to);
        return;
    }
    for (; from < to; from++) swap(chain->order, from, from + 1);
    for (; from > to; from--) swap(chain->order, from, from - 1);
}

/* An order that is only as good is taken too, as it may be a step from a better one. */
void chain_improve(ChainSearch *search, Chain *chain) {
    cut(search, chain);

    for (; search->trials_left > 0; search->trials_left--) {
        Chain trial = *chain;
        for (uint32_t left = 1 + draw(search, CHANGES_MAX); left > 0; left--)
            change_order(search, &trial);

        cut(search, &trial);
        if (!is_cheaper(chain->cost, trial.cost)) *chain = trial;
    }
}
