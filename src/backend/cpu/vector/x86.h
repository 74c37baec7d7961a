/* x86.h: E4M3 as F16, which AVX2 and AVX-512 both widen in one instruction.
 * The exponent bits stay as they are, so subnormals need no care, and values shrink by FP8_SHRINK.
 */
#ifndef SNUG_BACKEND_CPU_VECTOR_X86_H
#define SNUG_BACKEND_CPU_VECTOR_X86_H

#include <immintrin.h>
#include <stdbool.h>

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

#endif
