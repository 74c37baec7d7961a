/* allocate.h: which machine runs which layers.
 * In order of importance: everything fits, few layers move, and a token takes little time. */
#ifndef SNUG_CLUSTER_ALLOCATE_ALLOCATE_H
#define SNUG_CLUSTER_ALLOCATE_ALLOCATE_H

#include "cluster/allocate/lender.h"
#include "plan/subject.h"

typedef struct Allocator Allocator;

typedef struct Allotment {
    uint32_t lender; /* Its index. */
    LayerRange layers;
    LenderDemand demand; /* The range's layout, and above it only by alignment. */
} Allotment;

typedef struct Allocation {
    /* 0 when the model fits. Else the stages leave out a range of layers, which takes this much of
     * one more machine that computes on its CPU with the threads of `whole`. */
    size_t missing_bytes;

    Allotment stages[LENDERS_MAX]; /* In the order of their layers. Other lenders stand by. */
    uint32_t stage_count;

    uint32_t moved_layers; /* Given to a lender that does not hold them. */
    double token_seconds;  /* Expected, for a lone stream. */
} Allocation;

/* NULL while the arena is measuring. */
Allocator *allocator_layout(Arena *arena, uint32_t layer_count);

/* At start-up: weighs every layer. `whole` gives the sizes and the cache's type, and `extra_bytes`
 * is lender_demand's. False for a fault in the tensors. Close it either way. */
bool allocator_open(Allocator *allocator, const Subject *subject, const StageSpec *whole,
                    size_t extra_bytes, Error *err);
void allocator_close(Allocator *allocator);

/* Allocates nothing, and the same lenders always get the same answer. */
void allocator_place(Allocator *allocator, const Lender *lenders, uint32_t lender_count,
                     Allocation *allocation);

#endif
