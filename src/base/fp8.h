/* fp8.h: E4M3, which has a bias of 7, a maximum of 448 and no infinity. */
#ifndef SNUG_BASE_FP8_H
#define SNUG_BASE_FP8_H

#include <math.h>

#include "base/dtype.h"

#define FP8_MAX 448.0F

/* Free of branches, so that loops over it vectorize. The code for NaN reads as 480. */
static inline float fp8_to_float(uint8_t code) {
    uint32_t magnitude = code & 0x7FU;
    uint32_t normal = (magnitude << 20) + (120U << 23);
    uint32_t subnormal = float_bits((float)(int32_t)magnitude * 0x1p-9F);
    uint32_t is_subnormal = -(uint32_t)(magnitude < 8);

    return float_from_bits((uint32_t)(code & 0x80) << 24 | (subnormal & is_subnormal) |
                           (normal & ~is_subnormal));
}

/* To nearest, ties to even. What is too large, or NaN, becomes the maximum. */
static inline uint8_t fp8_from_float(float value) {
    uint32_t sign = float_bits(value) >> 24 & 0x80;
    float magnitude = fabsf(value) < FP8_MAX ? fabsf(value) : FP8_MAX;

    /* Adding 2^14 rounds to the subnormals' step, and leaves their code in the lowest bits. */
    if (magnitude < 0x1p-6F) return (uint8_t)(sign | (float_bits(magnitude + 0x1p14F) & 0xF));

    uint32_t bits = float_bits(magnitude) - (120U << 23);
    return (uint8_t)(sign | (bits + 0x7FFFF + (bits >> 20 & 1)) >> 20);
}

#endif
