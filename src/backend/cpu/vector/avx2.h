/* avx2.h: a Vec of 16 floats in two AVX2 registers. */
#ifndef SNUG_BACKEND_CPU_VECTOR_AVX2_H
#define SNUG_BACKEND_CPU_VECTOR_AVX2_H

#include "backend/cpu/kernels.h"
#include "backend/cpu/vector/x86.h"

/* Running sums that fit in registers beside a step's operands. */
#define VEC_SUMS_MAX 6
#define VEC_TILE_ROWS 6

typedef struct Vec {
    __m256 low;
    __m256 high;
} Vec;

static inline Vec vec_of(float value) {
    return (Vec){_mm256_set1_ps(value), _mm256_set1_ps(value)};
}

static inline Vec vec_load(const float *values) {
    return (Vec){_mm256_loadu_ps(values), _mm256_loadu_ps(values + 8)};
}

static inline void vec_store(float *out, Vec a) {
    _mm256_storeu_ps(out, a.low);
    _mm256_storeu_ps(out + 8, a.high);
}

static inline Vec vec_load_f16(const void *values) {
    const __m128i *halves = values;
    return (Vec){_mm256_cvtph_ps(_mm_loadu_si128(halves)),
                 _mm256_cvtph_ps(_mm_loadu_si128(halves + 1))};
}

static inline __m256 widen_bf16(const __m256i *pairs, bool second) {
    __m256i words = _mm256_loadu_si256(pairs);
    if (second) return _mm256_castsi256_ps(_mm256_and_si256(words, _mm256_set1_epi32(~0xFFFF)));
    return _mm256_castsi256_ps(_mm256_slli_epi32(words, 16));
}

/* The first or the second element of 16 BF16 pairs. */
static inline Vec vec_load_bf16(const void *pairs, bool second) {
    const __m256i *words = pairs;
    return (Vec){widen_bf16(words, second), widen_bf16(words + 1, second)};
}

/* By way of the stack, as Zen converts from memory four times as fast as from a register's halves.
 */
static inline Vec vec_from_f16(__m256i halves) {
    __asm__("" : "+m"(halves));
    return vec_load_f16(&halves);
}

static inline __m256 widen_e8m0(const uint8_t *bytes) {
    __m256i exponents = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)bytes));
    return _mm256_castsi256_ps(_mm256_slli_epi32(exponents, 23));
}

static inline Vec vec_load_e8m0(const uint8_t *bytes) {
    return (Vec){widen_e8m0(bytes), widen_e8m0(bytes + 8)};
}

/* Twice an E2M1 is a small integer, which is read from the top byte of a word. */
#define VEC_FP4_GROWTH 0x1p25F

static inline __m256 widen_fp4(const __m256i *words, size_t index) {
    __m256i doubled = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12));

    /* The compiler shares these steps between the four indexes that have the same ones. */
    __m256i nibbles = _mm256_loadu_si256(words);
    if (index / 4) nibbles = _mm256_srli_epi32(nibbles, 4);
    __m256i bytes = _mm256_shuffle_epi8(doubled, _mm256_and_si256(nibbles, _mm256_set1_epi8(0xF)));

    /* A choice with its high bit set gives zero. */
    int top = (int)(index % 4) << 24 | 0x808080;
    __m256i choices = _mm256_broadcastsi128_si256(
        _mm_setr_epi32(top, top + (4 << 24), top + (8 << 24), top + (12 << 24)));
    return _mm256_cvtepi32_ps(_mm256_shuffle_epi8(bytes, choices));
}

/* Depth `index` of 16 words, times VEC_FP4_GROWTH. */
static inline Vec vec_load_fp4(const void *words, size_t index) {
    const __m256i *halves = words;
    return (Vec){widen_fp4(halves, index), widen_fp4(halves + 1, index)};
}

static inline void vec_store_bf16(uint16_t *out, Vec a) {
    float values[PANEL_WIDTH];
    vec_store(values, a);
    for (size_t i = 0; i < PANEL_WIDTH; i++) out[i] = bf16_from_float(values[i]);
}

static inline Vec vec_add(Vec a, Vec b) {
    return (Vec){_mm256_add_ps(a.low, b.low), _mm256_add_ps(a.high, b.high)};
}

static inline Vec vec_sub(Vec a, Vec b) {
    return (Vec){_mm256_sub_ps(a.low, b.low), _mm256_sub_ps(a.high, b.high)};
}

static inline Vec vec_mul(Vec a, Vec b) {
    return (Vec){_mm256_mul_ps(a.low, b.low), _mm256_mul_ps(a.high, b.high)};
}

static inline Vec vec_div(Vec a, Vec b) {
    return (Vec){_mm256_div_ps(a.low, b.low), _mm256_div_ps(a.high, b.high)};
}

/* `b` where `a` is NaN; so is vec_min. */
static inline Vec vec_max(Vec a, Vec b) {
    return (Vec){_mm256_max_ps(a.low, b.low), _mm256_max_ps(a.high, b.high)};
}

static inline Vec vec_min(Vec a, Vec b) {
    return (Vec){_mm256_min_ps(a.low, b.low), _mm256_min_ps(a.high, b.high)};
}

/* a * b + c, rounded once. */
static inline Vec vec_fma(Vec a, Vec b, Vec c) {
    return (Vec){_mm256_fmadd_ps(a.low, b.low, c.low), _mm256_fmadd_ps(a.high, b.high, c.high)};
}

/* sums + value * weights. The matrix kernel needs all 16 registers, and spills unless the compiler
 * is told to sum in place. */
static inline Vec vec_accumulate(Vec sums, float value, Vec weights) {
    __m256 spread = _mm256_set1_ps(value);
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sums.low) : "x"(spread), "x"(weights.low));
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sums.high) : "x"(spread), "x"(weights.high));
    return sums;
}

/* Moves each float's lowest bits into its exponent. */
static inline Vec vec_low_bits_to_exponent(Vec a) {
    return (Vec){_mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(a.low), 23)),
                 _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(a.high), 23))};
}

/* `value` where a >= b, and zero elsewhere. */
static inline Vec vec_where_at_least(Vec a, Vec b, Vec value) {
    return (Vec){_mm256_and_ps(_mm256_cmp_ps(a.low, b.low, _CMP_GE_OQ), value.low),
                 _mm256_and_ps(_mm256_cmp_ps(a.high, b.high, _CMP_GE_OQ), value.high)};
}

#endif
