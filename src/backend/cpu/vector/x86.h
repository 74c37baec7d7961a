/* x86.h: what AVX2 and AVX-512 do alike. */
#ifndef SNUG_BACKEND_CPU_VECTOR_X86_H
#define SNUG_BACKEND_CPU_VECTOR_X86_H

#include <immintrin.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* E4M3 as F16, which widens in one instruction. The exponent bits stay as they are, so subnormals
 * need no care, and values shrink by FP8_SHRINK. */
static inline __m256i f16_from_high_bytes(__m256i words) {
    return _mm256_and_si256(_mm256_srai_epi16(words, 1), _mm256_set1_epi16(~0x407F));
}

/* The first or the second byte of 16 pairs. */
static inline __m256i f16_from_fp8_pairs(const void *pairs, bool second) {
    __m256i words = _mm256_loadu_si256(pairs);
    return f16_from_high_bytes(second ? words : _mm256_slli_epi16(words, 8));
}

static inline __m256i f16_from_fp8(const void *bytes) {
    return f16_from_high_bytes(_mm256_slli_epi16(_mm256_cvtepu8_epi16(_mm_loadu_si128(bytes)), 8));
}

static inline int32_t load_quad(const int8_t *bytes) {
    int32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

/* Of signed bytes. */
static inline int32_t sum_of_bytes(__m128i bytes) {
    __m128i sums = _mm_sad_epu8(_mm_xor_si128(bytes, _mm_set1_epi8(INT8_MIN)), _mm_setzero_si128());
    return _mm_cvtsi128_si32(_mm_add_epi32(sums, _mm_unpackhi_epi64(sums, sums))) + 16 * INT8_MIN;
}

static inline float largest_of_eight(__m256 a) {
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)));
}

#endif
