/* panel.h: how the CPU packs a panel of block-quantized weights, and the kernels that read it.
 *
 * A panel is cut into slabs. Each has the scales of its blocks, and then its codes, in strips of 32
 * depths. A word of a strip gives each of the 16 outputs four bytes, as integer dot products want
 * them. Codes of under 8 bits share those bytes, and those of 3 or 5 bits lie in two planes.
 * So every format keeps its stored width, and they differ to the kernel only in their codes. */
#ifndef SNUG_BACKEND_CPU_BLOCKS_PANEL_H
#define SNUG_BACKEND_CPU_BLOCKS_PANEL_H

#include "backend/cpu/panel.h"

#define STRIP_DEPTH 32
#define QUAD_DEPTH 4
#define STRIP_QUADS (STRIP_DEPTH / QUAD_DEPTH)
#define WORD_BYTES ((size_t)QUAD_DEPTH * PANEL_WIDTH)

/* A product is summed this many depths at a time. */
#define BLOCK_SLAB_DEPTH 1024

/* Some formats have a scale for each half of a strip. */
#define HALF_DEPTH (STRIP_DEPTH / 2)
#define SLAB_GROUPS_MAX (BLOCK_SLAB_DEPTH / HALF_DEPTH)

/* Kernels multiply unsigned codes, and start each sum at what takes the codes' zero away again. */
#define INPUT_BIAS (-128)

/* 32 inputs, rounded to 8 bits. The sums are of the first half, the second, and both. */
typedef struct InputStrip {
    int8_t codes[STRIP_DEPTH];
    float scale;
    float sums[3];
    int32_t biases[3]; /* INPUT_BIAS times the sum of the codes. */
    int32_t padding;
} InputStrip;

#define BOTH_HALVES 2

/* As the type of a kernel's input, this stands for strips. */
#define DTYPE_STRIPS DTYPE_OTHER
_Static_assert(sizeof(InputStrip) == STRIP_DEPTH * sizeof(uint16_t), "dtype_bytes holds for it");

static inline uint32_t low_plane_bits(uint32_t code_bits) {
    return code_bits >= 8 ? 8 : code_bits >= 4 ? 4 : 2;
}

/* A plane has a word for each of its bits. These give a quad's place in it. */
static inline size_t plane_word(uint32_t plane_bits, size_t quad) {
    return quad * plane_bits / 8;
}

static inline unsigned plane_shift(uint32_t plane_bits, size_t quad) {
    return (unsigned)(quad * plane_bits % 8);
}

/* The low `bits` of each byte. */
static inline uint32_t quad_mask(uint32_t bits) {
    return 0x01010101U * ((1U << bits) - 1);
}

/* 6-bit codes have no planes. Three words hold a quad each in the top of their bytes, and their
 * low bits are chosen so that this gives a fourth, with few instructions and one mask. */
#define SIX_BIT_WORDS 3
#define SIX_BIT_QUADS 4

static inline uint32_t fourth_quad(const uint32_t *words) {
    return (words[0] ^ words[1] << 2 ^ words[2] << 4) & quad_mask(6);
}

/* These two spare a stream the cost of dividing by a variable. */
static inline size_t blocks_in(const BlockFormat *format, size_t depth) {
    return format->weights == STRIP_DEPTH ? depth / STRIP_DEPTH : depth / BLOCK_WEIGHTS_MAX;
}

static inline size_t groups_in(const BlockFormat *format, size_t depth) {
    return format->group == STRIP_DEPTH ? depth / STRIP_DEPTH : depth / HALF_DEPTH;
}

/* A block's scales are, for 16 outputs each: the scale, the minimum, and words of factors. Those
 * hold the groups' factors and then the minimum's, as one string of bits. */
static inline size_t factors_offset(const BlockFormat *format) {
    return (size_t)PANEL_WIDTH * ((format->scale_is_e8m0 ? 1 : 2) + (format->has_minimum ? 2 : 0));
}

static inline size_t block_scale_bytes(const BlockFormat *format) {
    size_t factors = groups_in(format, format->weights) * (format->has_minimum ? 2 : 1);
    return factors_offset(format) + divide_up(factors * format->factor_bits, 32) * WORD_BYTES;
}

static inline size_t slab_codes_offset(const BlockFormat *format, size_t depth) {
    return round_up(blocks_in(format, depth) * block_scale_bytes(format), WORD_BYTES);
}

static inline size_t slab_bytes(const BlockFormat *format, size_t depth) {
    return slab_codes_offset(format, depth) + depth / STRIP_DEPTH * format->code_bits * WORD_BYTES;
}

/* A slab's scales for a group of panels, such that weight = scale × value + minimum, where every
 * value counts from the middle of the codes. */
typedef struct SlabScales {
    _Alignas(WORD_BYTES) float scales[SLAB_GROUPS_MAX][GROUP_WIDTH];
    float minimums[SLAB_GROUPS_MAX][GROUP_WIDTH];
} SlabScales;

/* A few input rows times one slab of a group of panels. */
typedef struct BlockTile {
    const BlockFormat *format;
    const uint8_t *input; /* Strips. */
    size_t input_stride;  /* In bytes. */
    uint32_t rows;

    const uint8_t *codes[GROUP_PANELS];
    SlabScales *scales;
    uint32_t strip_count;

    const float *carried; /* [rows, GROUP_WIDTH] that a stream's sums start from, or NULL. */
    float *output;        /* [rows, GROUP_WIDTH] */
    size_t output_stride;
    bool accumulates;

    /* While on a strip, each panel fetches `prefetch_step` more bytes from this far past `codes`.
     */
    size_t prefetch_lead;
    size_t prefetch_step;
} BlockTile;

typedef struct BlockKernels {
    uint32_t rows_max;
    void (*to_strips)(InputStrip *out, const float *in, size_t count);

    /* Fills the columns of one panel, `side`, and fetches a line from `ahead` on for each strip. */
    void (*read_scales)(SlabScales *out, size_t side, const BlockFormat *format,
                        const uint8_t *slab, size_t depth, const uint8_t *ahead);

    void (*multiply)(const BlockTile *tile);
} BlockKernels;

extern const BlockKernels block_kernels_reference;
extern const BlockKernels block_kernels_avx2;
extern const BlockKernels block_kernels_avx512;

/* panel.c */

/* `block` counts from the start of a slab of `depth`. */
void slab_write_block(const BlockFormat *format, uint8_t *slab, size_t depth, size_t lane,
                      size_t block, const BlockFields *fields);

/* These read only the scales, and only the codes. */
void slab_read_scales(const BlockFormat *format, const uint8_t *slab, size_t lane, size_t block,
                      BlockFields *fields);
void strip_read_codes(const BlockFormat *format, const uint8_t *strip, size_t lane, uint8_t *codes);

#endif
