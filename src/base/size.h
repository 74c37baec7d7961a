/* size.h: arithmetic on sizes, and sizes as people write them.
 * Overflow saturates at SIZE_MAX, which no plan accepts. */
#ifndef SNUG_BASE_SIZE_H
#define SNUG_BASE_SIZE_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline size_t add_sat(size_t a, size_t b) {
    size_t sum;
    return __builtin_add_overflow(a, b, &sum) ? SIZE_MAX : sum;
}

static inline size_t sub_sat(size_t a, size_t b) {
    return a > b ? a - b : 0;
}

static inline size_t mul_sat(size_t a, size_t b) {
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

static inline size_t divide_up(size_t value, size_t divisor) {
    return value / divisor + (value % divisor != 0);
}

static inline size_t round_up(size_t value, size_t multiple) {
    return mul_sat(divide_up(value, multiple), multiple);
}

static inline size_t min_size(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline uint32_t min_u32(uint32_t a, uint32_t b) {
    return a < b ? a : b;
}

static inline uint32_t max_u32(uint32_t a, uint32_t b) {
    return a > b ? a : b;
}

/* "6GiB" and "6G" are binary, "6GB" is decimal. A unit is required. */
bool size_parse(const char *text, size_t *bytes, Error *err);

/* "4096", "32k" (32,000) or "32K" (32,768), as vLLM reads them. */
bool count_parse(const char *text, uint32_t *count, Error *err);

typedef struct SizeText {
    char text[32];
} SizeText;

/* For use inside one expression: printf("%s", size_text(bytes).text) gives "1.25 GiB". */
SizeText size_text(size_t bytes);

/* "32,768". */
SizeText count_text(size_t count);

#endif
