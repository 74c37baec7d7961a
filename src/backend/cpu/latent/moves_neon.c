#include "backend/cpu/latent/moves.h"

#ifdef __aarch64__
#include <arm_neon.h>

/* Zipping four rows twice over turns them into columns. */
static inline void transpose_four(float *out, size_t out_stride, const float *in,
                                  size_t in_stride) {
    float32x4x2_t even = vzipq_f32(vld1q_f32(in), vld1q_f32(in + 2 * in_stride));
    float32x4x2_t odd = vzipq_f32(vld1q_f32(in + in_stride), vld1q_f32(in + 3 * in_stride));

    for (size_t i = 0; i < 2; i++, out += 2 * out_stride) {
        vst1q_f32(out, vzip1q_f32(even.val[i], odd.val[i]));
        vst1q_f32(out + out_stride, vzip2q_f32(even.val[i], odd.val[i]));
    }
}

static void transpose(float *out, size_t out_stride, const float *in, size_t in_stride) {
    for (size_t i = 0; i < PANEL_WIDTH; i += 4)
        for (size_t j = 0; j < PANEL_WIDTH; j += 4)
            transpose_four(out + i * out_stride + j, out_stride, in + j * in_stride + i, in_stride);
}

/* The compiler vectorizes this. */
static void widen_bf16(float *out, const uint16_t *in, size_t count) {
    for (size_t i = 0; i < count; i++) out[i] = bf16_to_float(in[i]);
}

const Moves moves_neon = {transpose, widen_bf16};
#endif
