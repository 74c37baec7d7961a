/* convolution.h: the causal convolution and SiLU on the channels of one head. */
#ifndef SNUG_BACKEND_CPU_DELTA_NET_CONVOLUTION_H
#define SNUG_BACKEND_CPU_DELTA_NET_CONVOLUTION_H

#include "backend/cpu/ops.h"

/* Spans are worked through in tiles of this many tokens, which bounds a thread's scratch. */
#define TILE_TOKENS 32

/* One thread's scratch. Rows are `width` apart, which is whole strips. */
typedef struct Convolver {
    size_t width;
    float *taps;      /* A row for each tap. */
    uint16_t *inputs; /* The history, then the tile. */
    float *outputs;   /* The tile. Zero in the channels that pad a strip. */
} Convolver;

typedef struct Channels {
    uint32_t first;
    uint32_t count;
} Channels;

Convolver convolver_layout(Arena *arena, DeltaNetSizes sizes);

/* Fills convolver->outputs from the tile's rows of `in`, and moves its slot's history on. */
void convolve(const Convolver *convolver, const Kernels *kernels, const DeltaNet *net, Tensor in,
              Span tile, Channels channels);

#endif
