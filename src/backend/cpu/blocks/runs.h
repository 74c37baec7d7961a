/* runs.h: where the panels of a matrix of ENCODING_BLOCKS lie.
 *
 * Each run of one type has its own panels, first those of each group's first side and then those of
 * the second, so that a thread reads two unbroken streams. A panel in which two runs meet is kept
 * by both. */
#ifndef SNUG_BACKEND_CPU_BLOCKS_RUNS_H
#define SNUG_BACKEND_CPU_BLOCKS_RUNS_H

#include "backend/cpu/kernels.h"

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

void runs_lay_out(const Tensor *matrix, Runs *runs);

/* The run that holds a lane. */
const Side *runs_find(const Runs *runs, size_t side, size_t lane);

/* Slabs are BLOCK_SLAB_DEPTH deep, but for a panel's last. */
typedef struct Slab {
    uint8_t *bytes;
    size_t depth;
} Slab;

Slab side_slab(const Tensor *matrix, const Side *side, size_t group, size_t column);

#endif
