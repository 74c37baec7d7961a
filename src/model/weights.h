/* weights.h: the table of which stored tensor goes where.
 * A family names its tensors once. That checks them against the checkpoint, takes their memory,
 * and records what weights_load will read. */
#ifndef SNUG_MODEL_WEIGHTS_H
#define SNUG_MODEL_WEIGHTS_H

#include "backend/backend.h"
#include "checkpoint/checkpoint.h"
#include "model/shape.h"
#include "model/share.h"

typedef struct WeightSource WeightSource;

/* While a layer's routed experts are laid out, for a back end that holds them as stacks. */
typedef struct ExpertStacks {
    uint32_t count; /* 0 at other times. */
    uint32_t index;

    /* The first expert's down and gate_up. */
    Linear linears[2];
    MatrixSpec specs[2];
} ExpertStacks;

typedef struct Weights {
    Checkpoint *checkpoint;
    const Shape *shape;
    Backend *backend;
    Arena *memory; /* For the tensors. */
    Arena *table;  /* For the record of their sources. */

    Share share;
    BlockType requantized; /* By --quantization: what plain matrices become as they load. */

    WeightSource *first;
    WeightSource *last;
    uint64_t stored_bytes; /* Of the rank's share. */
    size_t idle_bytes; /* Of `memory`, what one token does not read: for the ceiling on speed. */
    uint64_t products; /* The weights that one token is multiplied by. */

    IgnoreMemo ignored;
    ExpertStacks stacks;

    /* The first fault is kept and the layout goes on, so that families check nothing. */
    bool failed;
    Error error;
} Weights;

/* One stored linear: PREFIX + NAME + ".weight", and ".bias" where there is one. */
typedef struct Projection {
    const char *name;
    uint32_t outputs;
    Slice held; /* Left out, all are. A rank that holds none does not name the linear. */
} Projection;

/* Stored linears that read the same input, stacked into one. */
typedef struct LinearSpec {
    Projection parts[4];
    uint32_t inputs;
    Slice held_inputs; /* Likewise. The outputs are then summed, so the first rank has the bias. */
    bool is_vocabulary;
    bool is_router;
    bool has_bias;
    bool gated;
    HeadRows head_rows;
} LinearSpec;

Linear weights_linear(Weights *weights, const char *prefix, LinearSpec spec);

/* PREFIX + NAME + ".weight", plus one in a family whose norms add that. */
Norm weights_norm(Weights *weights, const char *prefix, const char *name, uint32_t width);

/* PREFIX + NAME, of any shape that has `count` elements, as it is. */
Tensor weights_vector(Weights *weights, const char *prefix, const char *name, uint32_t count);

/* Some slices of it, one after another. */
Tensor weights_vector_slices(Weights *weights, const char *prefix, const char *name, uint32_t count,
                             const Slice *slices, size_t slice_count);

/* Experts' linears stored as one tensor, PREFIX + NAME, of [count, outputs, inputs]. In MXFP4 it is
 * NAME + "_blocks" and "_scales". Biases are NAME + "_bias", of [count, outputs]. */
typedef struct StackSpec {
    const char *name;
    uint32_t count;
    uint32_t outputs; /* With `gated`, the gates and what they gate together. */
    uint32_t inputs;
    bool has_bias;
    bool gated;
    bool interleaved; /* Gates are the even outputs, and not the first half. */
    bool transposed;  /* Stored as [count, inputs, outputs], unless it is quantized. */
} StackSpec;

/* One of them. */
Linear weights_stacked(Weights *weights, const char *prefix, StackSpec spec, uint32_t index);

/* Scales RoPE's frequencies, where the checkpoint has a tensor for that and not settings. */
bool weights_divide_frequencies(const Weights *weights, float *frequencies, uint32_t count,
                                Error *err);

/* Streams every recorded tensor through `staging`, which must hold a row of any of them. */
bool weights_load(const Weights *weights, Arena staging, Progress progress, Error *err);

/* After the layout of a whole model: one warning if stored tensors that may matter were left out.
 */
void weights_warn_of_unclaimed(const Weights *weights, Arena scratch);

#endif
