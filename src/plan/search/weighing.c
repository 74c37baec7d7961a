#include "plan/search/weighing.h"

#include <stdlib.h>

typedef struct WeightBytes {
    size_t weights;
    size_t table;
    uint64_t products;
} WeightBytes;

/* One way of holding one model. */
struct Weighing {
    Weighing *next;
    StageSpec spec;
    bool by_layer;
    WeightBytes pieces[]; /* For each layer, or one for the whole. */
};

static bool is_like(const Weighing *weighing, const StageSpec *spec, bool by_layer) {
    const StageSpec *own = &weighing->spec;
    return weighing->by_layer == by_layer && own->shape == spec->shape &&
           !own->device == !spec->device && own->share_count == spec->share_count &&
           own->requantized == spec->requantized;
}

/* The first rank has the largest shares, but another's may touch more blocks of weights. */
static WeightBytes weigh(const Subject *subject, StageSpec spec) {
    WeightBytes most = {0};

    for (spec.share_index = 0; spec.share_index < max_u32(spec.share_count, 1);
         spec.share_index++) {
        Footprint footprint;
        Error ignored;
        subject_measure(subject, &spec, &footprint, &ignored);

        most.weights = max_size(most.weights, footprint.used[REGION_WEIGHTS]);
        most.table = max_size(most.table, footprint.used[REGION_TABLE]);
        most.products = max_size(most.products, footprint.products);
    }
    return (WeightBytes){round_up(most.weights, ARENA_ALIGN), round_up(most.table, ARENA_ALIGN),
                         most.products};
}

static const Weighing *find_or_weigh(Weighings *weighings, const Subject *subject, StageSpec spec,
                                     bool by_layer) {
    for (const Weighing *known = weighings->first; known; known = known->next)
        if (is_like(known, &spec, by_layer)) return known;

    uint32_t count = by_layer ? subject->shape.layer_count : 1;
    Weighing *weighing = malloc(sizeof *weighing + count * sizeof *weighing->pieces);
    CHECK(weighing);
    *weighing = (Weighing){weighings->first, spec, by_layer};
    weighings->first = weighing;

    for (uint32_t i = 0; i < count; i++) {
        if (by_layer) spec.layers = (LayerRange){i, i + 1};
        weighing->pieces[i] = weigh(subject, spec);
    }
    return weighing;
}

Footprint weighings_measure(Weighings *weighings, const Subject *subject, const StageSpec *spec,
                            bool may_split) {
    /* Layers add up to a little over the whole: each is aligned, and a tied head is in two. */
    bool is_whole = spec->layers.end - spec->layers.first == subject->shape.layer_count;
    bool by_layer = may_split && !is_whole;

    const Weighing *weighing = find_or_weigh(weighings, subject, *spec, by_layer);
    LayerRange pieces = by_layer ? spec->layers : (LayerRange){0, 1};

    Footprint footprint = layout_measure_work(spec);
    size_t *used = footprint.used;
    for (uint32_t i = pieces.first; i < pieces.end; i++) {
        used[REGION_WEIGHTS] = add_sat(used[REGION_WEIGHTS], weighing->pieces[i].weights);
        used[REGION_TABLE] = add_sat(used[REGION_TABLE], weighing->pieces[i].table);
        footprint.products += weighing->pieces[i].products;
    }
    return footprint;
}

void weighings_free(Weighings *weighings) {
    while (weighings->first) {
        Weighing *weighing = weighings->first;
        weighings->first = weighing->next;
        free(weighing);
    }
}
