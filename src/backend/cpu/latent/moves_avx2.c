#include "backend/cpu/latent/moves.h"

#ifdef __x86_64__
#include <immintrin.h>

/* Eight rows of four become four rows of eight. Loading halves saves shuffles across lanes. */
static inline void transpose_strip(float *out, size_t out_stride, const float *in,
                                   size_t in_stride) {
    __m256 rows[4];
    for (size_t i = 0; i < 4; i++)
        rows[i] = _mm256_loadu2_m128(in + (i + 4) * in_stride, in + i * in_stride);

    __m256 low01 = _mm256_unpacklo_ps(rows[0], rows[1]);
    __m256 low23 = _mm256_unpacklo_ps(rows[2], rows[3]);
    __m256 high01 = _mm256_unpackhi_ps(rows[0], rows[1]);
    __m256 high23 = _mm256_unpackhi_ps(rows[2], rows[3]);

    _mm256_storeu_ps(out, _mm256_shuffle_ps(low01, low23, 0x44));
    _mm256_storeu_ps(out + out_stride, _mm256_shuffle_ps(low01, low23, 0xEE));
    _mm256_storeu_ps(out + 2 * out_stride, _mm256_shuffle_ps(high01, high23, 0x44));
    _mm256_storeu_ps(out + 3 * out_stride, _mm256_shuffle_ps(high01, high23, 0xEE));
}

static void transpose(float *out, size_t out_stride, const float *in, size_t in_stride) {
    for (size_t i = 0; i < PANEL_WIDTH; i += 4)
        for (size_t j = 0; j < PANEL_WIDTH; j += 8)
            transpose_strip(out + i * out_stride + j, out_stride, in + j * in_stride + i,
                            in_stride);
}

/* The compiler vectorizes this. */
static void widen_bf16(float *out, const uint16_t *in, size_t count) {
    for (size_t i = 0; i < count; i++) out[i] = bf16_to_float(in[i]);
}

const Moves moves_avx2 = {transpose, widen_bf16};
#endif
