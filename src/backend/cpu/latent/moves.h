/* moves.h: the loops that carry numbers into the matrix kernel's order. None of them rounds. */
#ifndef SNUG_BACKEND_CPU_LATENT_MOVES_H
#define SNUG_BACKEND_CPU_LATENT_MOVES_H

#include "backend/cpu/kernels.h"

typedef struct Moves {
    /* A square of PANEL_WIDTH × PANEL_WIDTH words: floats, or pairs of BF16. */
    void (*transpose)(float *out, size_t out_stride, const float *in, size_t in_stride);

    void (*widen_bf16)(float *out, const uint16_t *in, size_t count);
} Moves;

extern const Moves moves_portable;
extern const Moves moves_avx2;
extern const Moves moves_neon;

const Moves *moves_for(const Kernels *kernels);

#endif
