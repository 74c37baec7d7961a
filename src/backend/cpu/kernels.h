/* kernels.h: the inner loops, one table for each instruction set.
 * Within a table, a result depends only on its own inputs: never on the rows beside it, nor on
 * zeros that pad it. */
#ifndef SNUG_BACKEND_CPU_KERNELS_H
#define SNUG_BACKEND_CPU_KERNELS_H

#include "backend/cpu/panel.h"

#define TILE_ROWS_MAX 8
#define TILE_STREAMING_ROWS 3

/* Below this an exponential counts as zero, which keeps slow subnormals out of attention. */
#define EXP_CUTOFF (-60.0F)

/* A few input rows times one group of panels. */
typedef struct Tile {
    const void *input;
    size_t input_stride; /* In elements. */
    uint32_t rows;

    const uint8_t *panels;
    size_t panel_stride; /* In bytes. */
    uint32_t depth;      /* Even. */

    float *output; /* [rows, GROUP_WIDTH] */
    size_t output_stride;
    bool accumulates;

    /* Panels to fetch meanwhile, moving on by `prefetch_step` bytes for each pair of depths. */
    const uint8_t *prefetch;
    size_t prefetch_step;
} Tile;

typedef struct Multiplier {
    DType input; /* F32, or BF16 where the CPU multiplies that directly. */
    uint32_t rows_max;
    void (*multiply)(const Tile *tile);
} Multiplier;

typedef struct Kernels {
    const char *name;
    Multiplier multipliers[DTYPE_OTHER]; /* By the type of the panels. */

    void (*to_bf16)(uint16_t *out, const float *in, size_t count);
    void (*rms_norm)(float *out, const float *in, const float *weight, float epsilon, size_t count);
    float (*max)(const float *in, size_t count);

    /* out = exp((in - shift) * scale), for arguments up to 0. Returns their sum. */
    float (*exp_sum)(float *out, const float *in, float shift, float scale, size_t count);

    /* PANEL_WIDTH of silu(gate) * up. */
    void (*swiglu)(float *out, const float *gate, const float *up);
} Kernels;

extern const Kernels kernels_reference;
extern const Kernels kernels_avx2;
extern const Kernels kernels_avx512;

#define KERNELS_VARIABLE "SNUG_CPU_KERNELS"

/* Those that this CPU runs, best first; NULL past the last. */
const Kernels *kernels_supported(size_t index);

/* The best, or the one that KERNELS_VARIABLE names. */
const Kernels *kernels_choose(Error *err);

#endif
