/* weights.h: the table of which stored tensor goes where.
 * A family names its tensors once. That checks them against the checkpoint, takes their memory,
 * and records what weights_load will read. */
#ifndef SNUG_MODEL_WEIGHTS_H
#define SNUG_MODEL_WEIGHTS_H

#include "backend/backend.h"
#include "checkpoint/checkpoint.h"
#include "model/shape.h"

typedef struct WeightSource WeightSource;

typedef struct Weights {
    Checkpoint *checkpoint;
    const Shape *shape;
    Backend *backend;
    Arena *memory; /* For the tensors. */
    Arena *table;  /* For the record of their sources. */

    WeightSource *first;
    WeightSource *last;
    uint64_t stored_bytes;

    /* The first fault is kept and the layout goes on, so that families check nothing. */
    bool failed;
    Error error;
} Weights;

/* One stored linear: PREFIX + NAME + ".weight", and ".bias" where there is one. */
typedef struct Projection {
    const char *name;
    uint32_t outputs;
} Projection;

/* Stored linears that read the same input, stacked into one. */
typedef struct LinearSpec {
    Projection parts[3];
    uint32_t inputs;
    bool has_bias;
    bool gated;
} LinearSpec;

Linear weights_linear(Weights *weights, const char *prefix, LinearSpec spec);
Norm weights_norm(Weights *weights, const char *prefix, const char *name, uint32_t width);

/* Streams every recorded tensor through `staging`, which must hold a row of any of them. */
bool weights_load(const Weights *weights, Arena staging, Progress progress, Error *err);

#endif
