/* dtype.h: the number formats that checkpoints store. */
#ifndef SNUG_BASE_DTYPE_H
#define SNUG_BASE_DTYPE_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef enum DType {
    DTYPE_BF16,
    DTYPE_F16,
    DTYPE_F32,
    DTYPE_OTHER, /* Sized by its header, and not computed with. */
} DType;

static inline size_t dtype_bytes(DType dtype) {
    return dtype == DTYPE_F32 ? 4 : 2;
}

static inline float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float bf16_to_float(uint16_t value) {
    return float_from_bits((uint32_t)value << 16);
}

/* To nearest, ties to even. */
static inline uint16_t bf16_from_float(float value) {
    uint32_t bits = float_bits(value);
    if ((bits & 0x7FFFFFFF) > 0x7F800000) return 0x7FC0;
    return (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

static inline float f16_to_float(uint16_t value) {
    uint32_t sign = (uint32_t)(value & 0x8000) << 16;
    uint32_t magnitude = (uint32_t)(value & 0x7FFF) << 13;
    if ((value & 0x7C00) == 0x7C00) return float_from_bits(sign | 0x7F800000 | magnitude);

    /* Scaling rebiases the exponent, and normalises subnormals on the way. */
    return float_from_bits(sign | magnitude) * 0x1p112F;
}

/* To nearest, ties to even. */
static inline uint16_t f16_from_float(float value) {
    uint32_t sign = float_bits(value) >> 16 & 0x8000;
    uint32_t magnitude = float_bits(value) & 0x7FFFFFFF;
    if (magnitude > 0x7F800000) return 0x7E00;
    if (magnitude >= float_bits(0x1p16F)) return (uint16_t)(sign | 0x7C00);

    /* Beside 0.5, a float's last bit is worth as much as the least subnormal. */
    if (magnitude < float_bits(0x1p-14F))
        return (uint16_t)(sign | (float_bits(float_from_bits(magnitude) + 0.5F) & 0x7FF));

    magnitude -= 112 << 23;
    return (uint16_t)(sign | (magnitude + 0xFFF + (magnitude >> 13 & 1)) >> 13);
}

/* Element `index` of an array of `dtype`. */
static inline float dtype_load(DType dtype, const void *values, size_t index) {
    if (dtype == DTYPE_F32) return ((const float *)values)[index];

    uint16_t half = ((const uint16_t *)values)[index];
    return dtype == DTYPE_BF16 ? bf16_to_float(half) : f16_to_float(half);
}

#endif
