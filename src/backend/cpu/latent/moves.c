#include "backend/cpu/latent/moves.h"

static void transpose(float *out, size_t out_stride, const float *in, size_t in_stride) {
    for (size_t i = 0; i < PANEL_WIDTH; i++)
        for (size_t j = 0; j < PANEL_WIDTH; j++)
            memcpy(out + i * out_stride + j, in + j * in_stride + i, sizeof *out);
}

static void widen_bf16(float *out, const uint16_t *in, size_t count) {
    for (size_t i = 0; i < count; i++) out[i] = bf16_to_float(in[i]);
}

const Moves moves_portable = {transpose, widen_bf16};

const Moves *moves_for(const Kernels *kernels) {
#ifdef __x86_64__
    if (kernels != &kernels_reference) return &moves_avx2;
#elif defined(__aarch64__)
    if (kernels != &kernels_reference) return &moves_neon;
#else
    (void)kernels;
#endif
    return &moves_portable;
}
