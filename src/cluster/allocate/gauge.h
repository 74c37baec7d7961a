/* gauge.h: which ranges of one model's layers a lender can hold, by their layout. */
#ifndef SNUG_CLUSTER_ALLOCATE_GAUGE_H
#define SNUG_CLUSTER_ALLOCATE_GAUGE_H

#include "cluster/allocate/lender.h"
#include "plan/search/weighing.h"

/* On a CPU. They rank choices, and never decide what fits. */
typedef struct LayerSize {
    size_t read_bytes; /* By one token. */
    size_t held_bytes;
} LayerSize;

typedef struct Gauge {
    const Subject *subject;
    StageSpec whole;
    size_t extra_bytes;

    Weighings weighings;
    LayerSize *sizes;
    uint32_t layer_count;
} Gauge;

Gauge gauge_layout(Arena *arena, uint32_t layer_count);

/* As allocator_open. Nothing after it allocates. */
bool gauge_open(Gauge *gauge, const Subject *subject, const StageSpec *whole, size_t extra_bytes,
                Error *err);
void gauge_close(Gauge *gauge);

LenderDemand gauge_demand(Gauge *gauge, const Lender *lender, LayerRange layers);
bool gauge_fits(Gauge *gauge, const Lender *lender, LayerRange layers);

/* For each end from 0 to the layer count, where the longest range that fits starts. It measures
 * only some ranges, so confirm those that are used. False if the lender can hold no layer. */
bool gauge_reach(Gauge *gauge, const Lender *lender, uint16_t *earliest);

#endif
