/* cache_element.h: a cache holds BF16, or FP8 (E4M3, unscaled) in the same order. */
#ifndef SNUG_BACKEND_CPU_CACHE_ELEMENT_H
#define SNUG_BACKEND_CPU_CACHE_ELEMENT_H

#include "backend/cpu/kernels.h"
#include "base/fp8.h"

static inline size_t cache_element_bytes(bool is_fp8) {
    return is_fp8 ? 1 : sizeof(uint16_t);
}

/* Floats as the codes that cache_put stores. */
static inline void cache_encode(const Kernels *kernels, bool is_fp8, uint16_t *codes,
                                const float *values, size_t count) {
    if (!is_fp8) {
        kernels->to_bf16(codes, values, count);
        return;
    }
    for (size_t i = 0; i < count; i++) codes[i] = fp8_from_float(values[i]);
}

static inline void cache_put(void *elements, bool is_fp8, size_t index, uint16_t code) {
    if (is_fp8)
        ((uint8_t *)elements)[index] = (uint8_t)code;
    else
        ((uint16_t *)elements)[index] = code;
}

static inline void cache_put_pair(void *elements, bool is_fp8, size_t index,
                                  const uint16_t *codes) {
    if (is_fp8) {
        cache_put(elements, true, index, codes[0]);
        cache_put(elements, true, index + 1, codes[1]);
    } else {
        memcpy((uint16_t *)elements + index, codes, 2 * sizeof *codes);
    }
}

/* `count` elements as BF16, for the matrix kernel: where they are, or widened into `spare`. */
static inline const uint8_t *cache_as_bf16(const Kernels *kernels, bool is_fp8,
                                           const uint8_t *elements, size_t count, uint16_t *spare) {
    if (!is_fp8) return elements;

    kernels->fp8_to_bf16(spare, elements, count);
    return (const uint8_t *)spare;
}

#endif
