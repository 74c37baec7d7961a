/* table.h: the Kernels of whichever Vec was included before it.
 * A new instruction set needs only a header like avx2.h. */
#ifndef SNUG_BACKEND_CPU_VECTOR_TABLE_H
#define SNUG_BACKEND_CPU_VECTOR_TABLE_H

#include "backend/cpu/vector/codes.h"
#include "backend/cpu/vector/multiply.h"
#include "backend/cpu/vector/rowwise.h"

// clang-format off
#define VECTOR_KERNELS(level, block_kernels) {                                 \
    .name = (level),                                                           \
    .multipliers[DTYPE_BF16] = {BF16_INPUT, VEC_TILE_ROWS, multiply_bf16},     \
    .multipliers[DTYPE_F16] = {DTYPE_F32, VEC_TILE_ROWS, multiply_f16},        \
    .multipliers[DTYPE_F32] = {DTYPE_F32, VEC_TILE_ROWS, multiply_f32},        \
    .blocks = (block_kernels),                                                 \
    .expand = expand,                                                          \
    .multiply_codes = multiply_codes,                                          \
    .widen_panel = widen_panel,                                                \
    .to_bf16 = to_bf16,                                                        \
    .fp8_to_bf16 = fp8_to_bf16,                                                \
    .rms_norm = rms_norm,                                                      \
    .max = max,                                                                \
    .exp_sum = exp_sum,                                                        \
    .weigh = weigh,                                                            \
    .swiglu = swiglu,                                                          \
}
// clang-format on

#endif
