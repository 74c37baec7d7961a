/* blocks.h: writing, reading and multiplying matrices of ENCODING_BLOCKS. */
#ifndef SNUG_BACKEND_CPU_BLOCKS_BLOCKS_H
#define SNUG_BACKEND_CPU_BLOCKS_BLOCKS_H

#include "backend/cpu/product.h"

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
void blocks_multiply(const Product *product, uint32_t group, const Tile *whole);

#endif
