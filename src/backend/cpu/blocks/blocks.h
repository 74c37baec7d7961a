/* blocks.h: matrices of ENCODING_BLOCKS. Each call does for them what its twin in matrix.h does.
 *
 * Each run of one type has its own panels, first those of each group's first side and then those of
 * the second, so that a thread reads two unbroken streams. A panel in which two runs meet is kept
 * by both. */
#ifndef SNUG_BACKEND_CPU_BLOCKS_BLOCKS_H
#define SNUG_BACKEND_CPU_BLOCKS_BLOCKS_H

#include "backend/cpu/matrix.h"

/* One run's panels on one side. Lanes are counted along that side, through all groups. */
typedef struct Side {
    const BlockFormat *format; /* NULL past the last run. */
    size_t first_lane;
    size_t end_lane;
    size_t offset; /* From the matrix's data. */
    size_t panel_bytes;
} Side;

typedef struct Runs {
    Side sides[BLOCK_RUNS_MAX + 1][GROUP_PANELS];
    size_t bytes;
} Runs;

/* runs.c */
void runs_lay_out(const Tensor *matrix, Runs *runs);

/* The run that holds a lane. */
const Side *runs_find(const Runs *runs, size_t side, size_t lane);

/* Slabs are BLOCK_SLAB_DEPTH deep, but for a panel's last. */
typedef struct Slab {
    uint8_t *bytes;
    size_t depth;
} Slab;

Slab side_slab(const Tensor *matrix, const Side *side, size_t group, size_t column);

/* rows.c */

/* From row `index` of `rows`, which are stored blocks of that row's type. */
void blocks_write_row(const Tensor *matrix, const Runs *runs, size_t row, const uint8_t *rows,
                      size_t index);

/* Rounds `count` columns from `first` on, which lie `stride` apart in `values`. */
void blocks_round_row(const Tensor *matrix, const Runs *runs, size_t row, size_t first,
                      size_t count, DType dtype, const void *values, size_t stride);

/* Columns `first` to `first + count` of a row, `stride` apart in `out`. */
void blocks_read_row(const Tensor *matrix, const Runs *runs, size_t row, size_t first, size_t count,
                     float *out, size_t stride);

/* product.c */
bool blocks_take_binary(const BlockKernels *kernels, const Tensor *matrix);
void blocks_multiply(const BlockKernels *kernels, const Tensor *matrix, uint32_t group,
                     const Tile *whole);

#endif
