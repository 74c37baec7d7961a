/* Stands in for the compiler's header, so that the AVX-512 kernels are tested on any x86 CPU.
 * SIMDe has nearly all of the instructions; the conversions below follow Intel's manual. */
#ifndef SNUG_TESTS_EMULATION_IMMINTRIN_H
#define SNUG_TESTS_EMULATION_IMMINTRIN_H

#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include <math.h>
#include <stdbool.h>

#include "base/dtype.h"

#define __builtin_cpu_supports(name)                                                               \
    (strncmp(name, "avx512", 6) == 0 || __builtin_cpu_supports(name))

#define __m512bh simde__m512bh

#ifndef _mm512_cvtph_ps
static inline __m512 _mm512_cvtph_ps(__m256i halves) {
    float values[16];
    for (size_t i = 0; i < 16; i++) values[i] = dtype_load(DTYPE_F16, &halves, i);
    return _mm512_loadu_ps(values);
}
#endif

#ifndef _mm512_cvtepu8_epi32
static inline __m512i _mm512_cvtepu8_epi32(__m128i bytes) {
    uint32_t words[16];
    for (size_t i = 0; i < 16; i++) words[i] = ((const uint8_t *)&bytes)[i];
    return _mm512_loadu_si512(words);
}
#endif

#ifndef _mm512_cvtps_epi32
static inline __m512i _mm512_cvtps_epi32(__m512 floats) {
    int32_t words[16];
    for (size_t i = 0; i < 16; i++) words[i] = (int32_t)lrintf(floats[i]);
    return _mm512_loadu_si512(words);
}
#endif

#ifndef _mm512_cvtepi32_ps
static inline __m512 _mm512_cvtepi32_ps(__m512i words) {
    typedef int32_t Words __attribute__((vector_size(64)));
    return __builtin_convertvector((Words)words, __m512);
}
#endif

#ifndef _mm512_srai_epi32
static inline __m512i _mm512_srai_epi32(__m512i words, unsigned bits) {
    typedef int32_t Words __attribute__((vector_size(64)));
    return (__m512i)((Words)words >> bits);
}
#endif

#ifndef _mm512_extractf32x8_ps
static inline __m256 _mm512_extractf32x8_ps(__m512 floats, size_t half) {
    return _mm256_loadu_ps((const float *)&floats + 8 * half);
}
#endif

static inline __m256i _mm512_cvtneps_pbh(__m512 floats) {
    float values[16];
    _mm512_storeu_ps(values, floats);

    uint16_t halves[16];
    for (size_t i = 0; i < 16; i++) {
        bool is_subnormal = (float_bits(values[i]) & 0x7F800000) == 0;
        halves[i] = bf16_from_float(is_subnormal ? values[i] * 0 : values[i]);
    }
    return _mm256_loadu_si256(halves);
}

#endif
