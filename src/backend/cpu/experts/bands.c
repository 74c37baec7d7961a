#include "backend/cpu/experts/bands.h"

Bands bands_layout(Arena *arena, const OpBounds *bounds) {
    ExpertBounds experts = bounds->experts;
    size_t choices = (size_t)bounds->rows * experts.chosen_count;
    size_t visits = choices + bounds->rows;

    /* Each expert, and the shared one, may have a band more than its rows would fill. */
    size_t band_count = visits / EXPERT_BAND_ROWS + experts.expert_count + 1;

    Bands bands = {0};
    bands.items = arena_take(arena, band_count, sizeof *bands.items);
    bands.choices = arena_take(arena, choices, sizeof *bands.choices);
    bands.visits = arena_take(arena, visits, sizeof *bands.visits);
    bands.ends = arena_take(arena, experts.expert_count, sizeof *bands.ends);
    return bands;
}

/* A counting sort. Each expert's cursor starts at its first visit, and ends past its last. */
static void sort_visits(const Bands *bands, Routing routing, uint32_t choice_count) {
    uint32_t *cursors = bands->ends;
    memset(cursors, 0, routing.expert_count * sizeof *cursors);
    for (uint32_t i = 0; i < choice_count; i++) cursors[bands->choices[i].expert]++;

    for (uint32_t expert = 0, first = 0; expert < routing.expert_count; expert++) {
        uint32_t count = cursors[expert];
        cursors[expert] = first;
        first += count;
    }

    for (uint32_t i = 0; i < choice_count; i++) {
        Choice choice = bands->choices[i];
        bands->visits[cursors[choice.expert]++] = (Visit){i / routing.chosen_count, choice.weight};
    }
}

/* Visits `first` to `end` in bands of even size. Each has the row of `activated` with its index. */
static void add_bands(Bands *bands, const Expert *expert, const Visit *visits, Tensor activated,
                      uint32_t first, uint32_t end) {
    for (size_t left = divide_up(end - first, EXPERT_BAND_ROWS); left > 0; left--) {
        uint32_t count = (uint32_t)divide_up(end - first, left);

        bands->items[bands->count++] =
            (Band){expert, visits + first, count, row_at(activated, first)};
        first += count;
    }
}

static void add_shared(Bands *bands, const MixtureRows *rows, const Expert *shared, Visit *visits) {
    bool is_gated = tensor_exists(rows->shared_logit);

    for (uint32_t row = 0; row < rows->in.rows; row++)
        visits[row] = (Visit){row, is_gated ? route_sigmoid(*row_at(rows->shared_logit, row)) : 1};
    add_bands(bands, shared, visits, rows->shared_activated, 0, rows->in.rows);
}

void bands_sort(Bands *bands, const MixtureRows *rows, const Mixture *mixture) {
    uint32_t choice_count = rows->in.rows * mixture->routing.chosen_count;
    sort_visits(bands, mixture->routing, choice_count);

    for (uint32_t i = 0; i < mixture->held_count; i++) {
        uint32_t expert = mixture->first_held + i;
        add_bands(bands, &mixture->experts[i], bands->visits, rows->activated,
                  expert > 0 ? bands->ends[expert - 1] : 0, bands->ends[expert]);
    }

    if (tensor_exists(mixture->shared.down.weight))
        add_shared(bands, rows, &mixture->shared, bands->visits + choice_count);
}
