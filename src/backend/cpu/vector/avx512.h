/* avx512.h: a Vec of 16 floats in one AVX-512 register. See avx2.h for what each call means.
 * Define VEC_MULTIPLIES_BF16 first to use the BF16 extension. */
#ifndef SNUG_BACKEND_CPU_VECTOR_AVX512_H
#define SNUG_BACKEND_CPU_VECTOR_AVX512_H

#include "backend/cpu/kernels.h"
#include "backend/cpu/vector/x86.h"

#define VEC_SUMS_MAX 16
#define VEC_TILE_ROWS 8

typedef __m512 Vec;

static inline Vec vec_of(float value) {
    return _mm512_set1_ps(value);
}

static inline Vec vec_load(const float *values) {
    return _mm512_loadu_ps(values);
}

static inline void vec_store(float *out, Vec a) {
    _mm512_storeu_ps(out, a);
}

static inline Vec vec_load_f16(const void *values) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(values));
}

static inline Vec vec_load_bf16(const void *pairs, bool second) {
    __m512i words = _mm512_loadu_si512(pairs);
    if (second) return _mm512_castsi512_ps(_mm512_and_si512(words, _mm512_set1_epi32(~0xFFFF)));
    return _mm512_castsi512_ps(_mm512_slli_epi32(words, 16));
}

static inline Vec vec_from_f16(__m256i halves) {
    return _mm512_cvtph_ps(halves);
}

static inline Vec vec_load_e8m0(const uint8_t *bytes) {
    __m512i exponents = _mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)bytes));
    return _mm512_castsi512_ps(_mm512_slli_epi32(exponents, 23));
}

#define VEC_FP4_GROWTH 1.0F

static inline Vec vec_load_fp4(const void *words, size_t index) {
    __m512i nibbles = _mm512_srli_epi32(_mm512_loadu_si512(words), fp4_word_shift(index));
    return _mm512_permutexvar_ps(nibbles, vec_load(fp4_values));
}

#ifdef VEC_MULTIPLIES_BF16

/* 16 BF16 pairs, from floats that BF16 holds exactly. */
static inline Vec vec_pair_bf16(Vec first, Vec second) {
    __m512i low = _mm512_srli_epi32(_mm512_castps_si512(first), 16);
    return _mm512_castsi512_ps(_mm512_or_si512(low, _mm512_castps_si512(second)));
}

static inline void vec_store_bf16(uint16_t *out, Vec a) {
    _mm256_storeu_si256((__m256i *)out, (__m256i)_mm512_cvtneps_pbh(a));
}

/* sums + the dot product of one BF16 pair with each of 16. */
static inline Vec vec_dot_bf16(const uint16_t *pair, const void *pairs, Vec sums) {
    int32_t word;
    memcpy(&word, pair, sizeof word);
    return _mm512_dpbf16_ps(sums, (__m512bh)_mm512_loadu_si512(pairs),
                            (__m512bh)_mm512_set1_epi32(word));
}

#else

static inline void vec_store_bf16(uint16_t *out, Vec a) {
    float values[PANEL_WIDTH];
    vec_store(values, a);
    for (size_t i = 0; i < PANEL_WIDTH; i++) out[i] = bf16_from_float(values[i]);
}

#endif

static inline Vec vec_add(Vec a, Vec b) {
    return _mm512_add_ps(a, b);
}

static inline Vec vec_sub(Vec a, Vec b) {
    return _mm512_sub_ps(a, b);
}

static inline Vec vec_mul(Vec a, Vec b) {
    return _mm512_mul_ps(a, b);
}

static inline Vec vec_div(Vec a, Vec b) {
    return _mm512_div_ps(a, b);
}

static inline Vec vec_max(Vec a, Vec b) {
    return _mm512_max_ps(a, b);
}

static inline Vec vec_min(Vec a, Vec b) {
    return _mm512_min_ps(a, b);
}

static inline Vec vec_fma(Vec a, Vec b, Vec c) {
    return _mm512_fmadd_ps(a, b, c);
}

static inline Vec vec_accumulate(Vec sums, float value, Vec weights) {
    return _mm512_fmadd_ps(_mm512_set1_ps(value), weights, sums);
}

static inline Vec vec_low_bits_to_exponent(Vec a) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(a), 23));
}

static inline Vec vec_where_at_least(Vec a, Vec b, Vec value) {
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(a, b, _CMP_GE_OQ), value);
}

#endif
