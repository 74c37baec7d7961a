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
 * eight depths of an output in each 32-bit word. */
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

/* Where a weight's byte lies among a panel's codes. */
static inline size_t panel_code_index(Encoding encoding, size_t lane, size_t depth) {
    size_t group = encoding_fp4_group(encoding);
    if (group == 0) return (depth / 2 * PANEL_WIDTH + lane) * 2 + depth % 2;

    size_t word = depth % group / FP4_WORD_DEPTHS * PANEL_WIDTH + lane;
    return panel_code_bytes(encoding, depth - depth % group) + PANEL_WIDTH +
           (word * FP4_WORD_DEPTHS + depth % FP4_WORD_DEPTHS) / 2;
}

/* One weight as the kernels read it, before the scale of its sum. */
static inline float panel_code_value(Encoding encoding, const uint8_t *codes, size_t lane,
                                     size_t depth) {
    uint8_t byte = codes[panel_code_index(encoding, lane, depth)];
    size_t group = encoding_fp4_group(encoding);
    if (group == 0) return fp8_to_float(byte) / FP8_SHRINK;

    uint8_t scale = codes[panel_code_bytes(encoding, depth - depth % group) + lane];
    return fp4_to_float(depth % 2 ? byte >> 4 : byte) *
           (encoding == ENCODING_MXFP4 ? e8m0_to_float(scale) : fp8_to_float(scale));
}

#endif
