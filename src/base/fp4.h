/* fp4.h: E2M1, and E8M0, the power of two that scales it in MXFP4. */
#ifndef SNUG_BASE_FP4_H
#define SNUG_BASE_FP4_H

#include "base/dtype.h"

static const float fp4_values[16] = {0,     0.5F,  1,  1.5F,  2,  3,  4,  6,
                                     -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};

/* Of the low nibble. */
static inline float fp4_to_float(uint8_t code) {
    return fp4_values[code & 0xF];
}

/* The least, 2^-127, reads as zero. */
static inline float e8m0_to_float(uint8_t code) {
    return float_from_bits((uint32_t)code << 23);
}

#endif
