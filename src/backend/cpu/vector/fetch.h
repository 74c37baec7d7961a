/* fetch.h: how the matrix kernels ask for memory ahead of its use. */
#ifndef SNUG_BACKEND_CPU_VECTOR_FETCH_H
#define SNUG_BACKEND_CPU_VECTOR_FETCH_H

#include "backend/cpu/kernels.h"
#include "backend/cpu/vector/specialise.h"

SPECIALISED void fetch_near(const uint8_t *line) {
    __builtin_prefetch(line, 0, 3);
}

/* Into L1 if it is about to be used, and else into L2. */
SPECIALISED void fetch(const uint8_t *line, bool is_near) {
    if (is_near)
        fetch_near(line);
    else
        __builtin_prefetch(line, 0, 2);
}

/* Rows of output lie too far apart for the CPU to foresee. */
SPECIALISED void fetch_outputs(const float *output, size_t stride, size_t rows, size_t panels) {
    if (rows <= TILE_STREAMING_ROWS) return;

    UNROLLED for (size_t row = 0; row < rows; row++) {
        UNROLLED for (size_t p = 0; p < panels; p++) {
            __builtin_prefetch(output + row * stride + p * PANEL_WIDTH, 1, 3);
        }
    }
}

#endif
