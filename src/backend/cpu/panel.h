/* panel.h: the packed layout of matrices, keys and values.
 *
 * A panel holds 16 outputs over the whole depth (the inputs), ordered by depth. A kernel broadcasts
 * one input and multiplies it into 16 running sums, so each output is summed in depth order,
 * whatever else is computed beside it. That is what makes results independent of the batch.
 *
 * BF16 keeps depths 2i and 2i + 1 of an output in one 32-bit word, as vdpbf16ps wants them. */
#ifndef SNUG_BACKEND_CPU_PANEL_H
#define SNUG_BACKEND_CPU_PANEL_H

#include "base/dtype.h"
#include "base/size.h"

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

#endif
