/* values.h: random numbers that every stored type holds exactly, so that only sums round. */
#ifndef SNUG_TESTS_BACKEND_VALUES_H
#define SNUG_TESTS_BACKEND_VALUES_H

#include "base/dtype.h"

/* From 1/16 to 2 in size, with BF16's 8 bits. */
static inline float random_narrow(uint64_t *seed) {
    uint32_t sign = random_below(seed, 2) << 15;
    return bf16_to_float((uint16_t)(sign | (0x3D80 + random_below(seed, 5 << 7))));
}

static inline void store_narrow(DType dtype, void *values, size_t index, float value) {
    uint32_t bits = float_bits(value);
    uint32_t f16 = (bits >> 16 & 0x8000) | ((bits >> 13 & 0x3FFFF) - (112 << 10));

    if (dtype == DTYPE_F32)
        ((float *)values)[index] = value;
    else
        ((uint16_t *)values)[index] = (uint16_t)(dtype == DTYPE_BF16 ? bits >> 16 : f16);
}

#endif
