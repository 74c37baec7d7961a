#include "cluster/allocate/gauge.h"

/* A bound on what a lender says of itself. */
#define THREADS_MAX 65536

Gauge gauge_layout(Arena *arena, uint32_t layer_count) {
    return (Gauge){.sizes = arena_take(arena, layer_count, sizeof(LayerSize)),
                   .layer_count = layer_count};
}

static Footprint measure(Gauge *gauge, const Lender *lender, LayerRange layers) {
    StageSpec spec = gauge->whole;
    spec.layers = layers;
    spec.device = lender->kind == DEVICE_CPU ? NULL : gpu_imagined();
    spec.thread_count = min_u32(max_u32(lender->thread_count, 1), THREADS_MAX);

    return weighings_measure(&gauge->weighings, gauge->subject, &spec, true);
}

LenderDemand gauge_demand(Gauge *gauge, const Lender *lender, LayerRange layers) {
    Footprint footprint = measure(gauge, lender, layers);
    return lender_demand(lender, &footprint, gauge->extra_bytes);
}

bool gauge_fits(Gauge *gauge, const Lender *lender, LayerRange layers) {
    LenderDemand demand = gauge_demand(gauge, lender, layers);
    return lender_holds(lender, demand.device.total, demand.host.total);
}

static bool size_layers(Gauge *gauge, Error *err) {
    StageSpec spec = gauge->whole;

    for (uint32_t i = 0; i < gauge->layer_count; i++) {
        Footprint footprint;
        spec.layers = (LayerRange){i, i + 1};
        if (!subject_measure(gauge->subject, &spec, &footprint, err)) return false;

        size_t weights = footprint.used[REGION_WEIGHTS];
        gauge->sizes[i] = (LayerSize){sub_sat(weights, footprint.idle_bytes),
                                      add_sat(weights, footprint.used[REGION_KV_CACHE])};
    }
    return true;
}

bool gauge_open(Gauge *gauge, const Subject *subject, const StageSpec *whole, size_t extra_bytes,
                Error *err) {
    uint32_t layer_count = gauge->layer_count;
    CHECK(layer_count == subject->shape.layer_count);

    gauge->subject = subject;
    gauge->whole = *whole;
    gauge->whole.layers = (LayerRange){0, layer_count};
    gauge->whole.device = NULL;
    gauge->whole.omits_front = true;
    gauge->extra_bytes = extra_bytes;

    if (!size_layers(gauge, err)) return false;

    /* Every way of weighing is used now, as its first use allocates. */
    static const Lender kinds[] = {{.kind = DEVICE_CPU}, {.kind = DEVICE_GPU}};
    for (size_t i = 0; i < COUNT(kinds); i++) {
        measure(gauge, &kinds[i], gauge->whole.layers);
        measure(gauge, &kinds[i], (LayerRange){0, 1});
    }
    return true;
}

void gauge_close(Gauge *gauge) {
    weighings_free(&gauge->weighings);
}

/* A longer range can take less than a shorter one, which passes its rows on. So the ranges that
 * matter most are asked about by name. */
static void allow_if_fits(Gauge *gauge, const Lender *lender, LayerRange layers,
                          uint16_t *earliest) {
    if (layers.first >= layers.end || layers.end > gauge->layer_count ||
        !gauge_fits(gauge, lender, layers))
        return;

    for (uint32_t end = layers.first + 1; end <= layers.end; end++)
        earliest[end] = (uint16_t)min_u32(earliest[end], layers.first);
}

/* Whether the longest range that ends here is the one before it, moved on by a layer. That holds
 * away from the model's ends, where the layers that come and go are alike. */
static bool only_slides(const Gauge *gauge, uint32_t first, uint32_t end) {
    const LayerSize *sizes = gauge->sizes;
    return first > 1 && end < gauge->layer_count &&
           sizes[first - 1].held_bytes == sizes[end - 1].held_bytes &&
           sizes[first].held_bytes == sizes[end - 1].held_bytes;
}

static uint32_t most_from_start(Gauge *gauge, const Lender *lender) {
    uint32_t low = 0;

    for (uint32_t high = gauge->layer_count; low < high;) {
        uint32_t end = high - (high - low) / 2;
        if (gauge_fits(gauge, lender, (LayerRange){0, end}))
            low = end;
        else
            high = end - 1;
    }
    return low;
}

bool gauge_reach(Gauge *gauge, const Lender *lender, uint16_t *earliest) {
    uint32_t layer_count = gauge->layer_count;
    memset(earliest, 0, (layer_count + 1) * sizeof *earliest);

    for (uint32_t first = 0, end = most_from_start(gauge, lender) + 1; end <= layer_count; end++) {
        if (only_slides(gauge, first, end))
            first++;
        else
            while (first < end && !gauge_fits(gauge, lender, (LayerRange){first, end})) first++;
        earliest[end] = (uint16_t)first;
    }

    allow_if_fits(gauge, lender, gauge->whole.layers, earliest);
    allow_if_fits(gauge, lender, lender->held, earliest);

    for (uint32_t end = 1; end <= layer_count; end++)
        if (earliest[end] < end) return true;
    return false;
}
