/* avx512_ints.h: Ints and Dots with VNNI. See avx2_ints.h for what each call means. */
#ifndef SNUG_BACKEND_CPU_VECTOR_AVX512_INTS_H
#define SNUG_BACKEND_CPU_VECTOR_AVX512_INTS_H

#include "backend/cpu/vector/avx512.h"

#define DOT_SUMS_MAX 12
#define DOT_TILE_ROWS 6

typedef __m512i Ints;

static inline Ints ints_of(uint32_t word) {
    return _mm512_set1_epi32((int)word);
}

static inline Ints ints_load(const void *words) {
    return _mm512_loadu_si512(words);
}

static inline Ints ints_and(Ints a, Ints b) {
    return _mm512_and_si512(a, b);
}

static inline Ints ints_or(Ints a, Ints b) {
    return _mm512_or_si512(a, b);
}

static inline Ints ints_xor(Ints a, Ints b) {
    return _mm512_xor_si512(a, b);
}

static inline Ints ints_shift(Ints a, int bits) {
    return bits >= 0 ? _mm512_slli_epi32(a, bits) : _mm512_srli_epi32(a, -bits);
}

static inline Vec ints_to_floats(Ints a) {
    return _mm512_cvtepi32_ps(a);
}

static inline int32_t vec_store_bytes(int8_t *out, Vec a) {
    __m128i bytes = _mm512_cvtsepi32_epi8(_mm512_cvtps_epi32(a));
    _mm_storeu_si128((__m128i *)out, bytes);
    return sum_of_bytes(bytes);
}

static inline float vec_largest(Vec a) {
    return largest_of_eight(_mm256_max_ps(_mm512_castps512_ps256(a), _mm512_extractf32x8_ps(a, 1)));
}

/* At the top of their bytes, codes of any width have the zero that biases are made for. */
static inline uint32_t dots_lift(uint32_t bits) {
    return 8 - bits;
}

static inline Ints dots_operand(Ints codes, uint32_t bits) {
    (void)bits;
    return codes;
}

typedef __m512i Table;

static inline Table table_of(const int8_t *values) {
    return _mm512_broadcast_i32x4(
        _mm_xor_si128(_mm_loadu_si128((const __m128i *)values), _mm_set1_epi8(INT8_MIN)));
}

static inline Ints dots_operand_from(Table table, Ints nibbles) {
    return _mm512_shuffle_epi8(table, nibbles);
}

static inline Ints dots_begin(const int32_t *bias, uint32_t bits) {
    (void)bits;
    return _mm512_set1_epi32(*bias);
}

static inline Ints dots_add(Ints dots, Ints operand, const int8_t *quad, uint32_t bits) {
    (void)bits;
    Ints inputs = _mm512_set1_epi32(load_quad(quad));

#ifdef __AVX512VNNI__
    /* With the intrinsic, GCC copies every sum before adding to it. */
    __asm__ volatile("vpdpbusd %2, %1, %0" : "+v"(dots) : "v"(operand), "v"(inputs));
    return dots;
#else
    return _mm512_dpbusd_epi32(dots, operand, inputs);
#endif
}

static inline Vec dots_end(Ints dots, const int32_t *bias, uint32_t bits) {
    (void)bias, (void)bits;
    return _mm512_cvtepi32_ps(dots);
}

#endif
