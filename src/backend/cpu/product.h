/* product.h: multiplying rows by a packed matrix, whatever its encoding. */
#ifndef SNUG_BACKEND_CPU_PRODUCT_H
#define SNUG_BACKEND_CPU_PRODUCT_H

#include "backend/cpu/blocks/runs.h"
#include "backend/cpu/matrix.h"

/* What all groups of a matrix have in common, worked out once. */
typedef struct Product {
    const Kernels *kernels;
    const Tensor *matrix;
    DType input_dtype;
    Runs runs; /* For blocks only. */
} Product;

void product_prepare(Product *product, const Kernels *kernels, const Tensor *matrix);

/* Writes `count` floats as row `row` of the product's input. Blocks take a multiple of 32. */
void product_store_input(const Product *product, void *input, size_t stride, size_t row,
                         const float *values, uint32_t count);

/* `whole` gives the input rows and the output, and this finds its panels: one group of the matrix.
 * With `fetches_next`, the following group is fetched meanwhile. */
void product_multiply(const Product *product, uint32_t group, const Tile *whole, bool fetches_next);

/* These two do the same for a multiplier and plain panels that lie anywhere. */
void store_input(const Kernels *kernels, DType dtype, void *input, size_t stride, size_t row,
                 const float *values, uint32_t count);

/* Any number of input rows times one group of panels, while the group at `next` is fetched. */
void multiply_group(const Multiplier *multiplier, const Tile *whole, const uint8_t *next);

#endif
