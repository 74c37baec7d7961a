/* kernels.h: the inner loops, one table for each instruction set.
 * Within a table, a result depends only on its own inputs: never on the rows beside it, nor on
 * zeros that pad it. */
#ifndef SNUG_BACKEND_CPU_KERNELS_H
#define SNUG_BACKEND_CPU_KERNELS_H

#include "backend/cpu/blocks/panel.h"
#include "backend/tensor.h"

#define CACHE_LINE 64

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

    /* For BF16, if not NULL: each KV_PAGE_TOKENS of depth lie in the next of these, as `panels`
     * lies in the first. The group that follows in each page is fetched meanwhile. */
    const uint8_t *const *pages;

    float *output; /* [rows, GROUP_WIDTH] */
    size_t output_stride;
    bool accumulates;    /* The finished sums are added to the output. */
    bool continues;      /* The sums start from the output, and not from zero. */
    const float *scales; /* GROUP_WIDTH factors for the sums, or NULL. */

    /* Panels to fetch meanwhile, moving on by `prefetch_step` bytes for each pair of depths. */
    const uint8_t *prefetch;
    size_t prefetch_step;
    bool fetches_near; /* Into L1, as a stream's are, and not L2. */
} Tile;

typedef struct Multiplier {
    DType input; /* F32, or BF16 where the CPU multiplies that directly. */
    uint32_t rows_max;
    void (*multiply)(const Tile *tile);
} Multiplier;

/* Some depths of a quantized panel: whole words of FP8, or whole groups of FP4. */
typedef struct Codes {
    Encoding encoding;
    const uint8_t *bytes;
    uint32_t depth;
    const uint8_t *prefetch; /* As many bytes, to fetch meanwhile. */
} Codes;

typedef struct Kernels {
    const char *name;
    Multiplier multipliers[DTYPE_OTHER]; /* By the type of the panels. */
    const BlockKernels *blocks;

    /* Writes codes as a plain panel of F32, or of what the BF16 multiplier takes as input. Either
     * holds them exactly, with FP4's group scales and without the scales of the sums. */
    void (*expand)(void *out, DType dtype, const Codes *codes);

    /* For up to TILE_STREAMING_ROWS, the same bits as expanding and multiplying. May be NULL. */
    void (*multiply_codes)(const Tile *tile, Encoding encoding);

    /* An even depth of a BF16 panel, as an F32 panel. */
    void (*widen_panel)(float *out, const uint8_t *panel, size_t depth);

    void (*to_bf16)(uint16_t *out, const float *in, size_t count);
    void (*fp8_to_bf16)(uint16_t *out, const uint8_t *in, size_t count);
    void (*rms_norm)(float *out, const float *in, const float *weight, float epsilon, size_t count);
    float (*max)(const float *in, size_t count);

    /* out = exp((in - shift) * scale), for arguments up to 0. Returns their sum. */
    float (*exp_sum)(float *out, const float *in, float shift, float scale, size_t count);

    /* The same for a multiple of PANEL_WIDTH, written as the BF16 multiplier's input. */
    float (*weigh)(void *out, const float *in, float shift, float scale, size_t count);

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
