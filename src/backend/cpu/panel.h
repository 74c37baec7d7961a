/* panel.h: the packed layout of matrices, keys and values.
 *
 * A panel holds 16 outputs over the whole depth (the inputs), ordered by depth. A kernel broadcasts
 * one input and multiplies it into 16 running sums, so each output is summed in depth order,
 * whatever else is computed beside it. That is what makes results independent of the batch.
 *
 * BF16 keeps depths 2i and 2i + 1 of an output in one 32-bit word, as vdpbf16ps wants them.
 *
 * A quantized panel starts with the floats that scale its sums, and then has its codes. FP8 keeps
 * two depths of an output in 16 bits. FP4 comes in groups: a scale byte for each output, and then
 * eight depths of an output in each 32-bit word, the first four in the low nibbles. */
#ifndef SNUG_BACKEND_CPU_PANEL_H
#define SNUG_BACKEND_CPU_PANEL_H

#include "backend/encoding.h"
#include "base/fp4.h"
#include "base/fp8.h"

#define PANEL_WIDTH 16

/* Kernels work on two panels at a time. */
#define GROUP_PANELS 2
#define GROUP_WIDTH 32

static inline uint32_t panel_depth(uint32_t inputs) {
    return inputs + inputs % 2;
}

static inline size_t panel_bytes(DType dtype, uint32_t inputs) {
    return (size_t)panel_depth(inputs) * PANEL_WIDTH * dtype_bytes(dtype);
}

/* Where an element lies in its panel, counted in elements. */
static inline size_t panel_index(DType dtype, size_t lane, size_t depth) {
    if (dtype == DTYPE_BF16) return (depth / 2 * PANEL_WIDTH + lane) * 2 + depth % 2;
    return depth * PANEL_WIDTH + lane;
}

#define FP8_WORD_DEPTHS 2
#define FP4_WORD_DEPTHS 8

/* Kernels read FP8 weights this much too small, as F16 with the same exponent bits would be. */
#define FP8_SHRINK 256.0F

/* A quantized product is summed and scaled this many depths at a time. */
#define SLAB_DEPTH FP8_BLOCK

typedef struct PanelFormat {
    size_t scale_lanes; /* 1 where a panel's outputs share their scales, and else PANEL_WIDTH. */
    size_t codes_offset;
    size_t bytes;
} PanelFormat;

/* The codes and scale bytes before `depth`, which is the start of a word, or of an FP4 group. */
static inline size_t panel_code_bytes(Encoding encoding, size_t depth) {
    size_t group = encoding_fp4_group(encoding);
    return PANEL_WIDTH * (group > 0 ? depth / 2 + depth / group : depth);
}

/* Where the word that holds a weight lies among a panel's codes. */
static inline size_t panel_word_offset(Encoding encoding, size_t lane, size_t depth) {
    size_t group = encoding_fp4_group(encoding);
    if (group == 0) return (depth / FP8_WORD_DEPTHS * PANEL_WIDTH + lane) * sizeof(uint16_t);

    size_t word = depth % group / FP4_WORD_DEPTHS * PANEL_WIDTH + lane;
    return panel_code_bytes(encoding, depth - depth % group) + PANEL_WIDTH +
           word * sizeof(uint32_t);
}

/* The lowest bit of a depth's nibble. */
static inline unsigned fp4_word_shift(size_t depth) {
    return (unsigned)(depth % 4 * 8 + depth / 4 % 2 * 4);
}

/* One weight as the kernels read it, before the scale of its sum. */
static inline float panel_code_value(Encoding encoding, const uint8_t *codes, size_t lane,
                                     size_t depth) {
    const uint8_t *word = codes + panel_word_offset(encoding, lane, depth);
    size_t group = encoding_fp4_group(encoding);
    if (group == 0) return fp8_to_float(word[depth % FP8_WORD_DEPTHS]) / FP8_SHRINK;

    unsigned shift = fp4_word_shift(depth);
    uint8_t scale = codes[panel_code_bytes(encoding, depth - depth % group) + lane];
    return fp4_to_float(word[shift / 8] >> shift % 8) *
           (encoding == ENCODING_MXFP4 ? e8m0_to_float(scale) : fp8_to_float(scale));
}

#endif
