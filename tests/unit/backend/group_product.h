/* group_product.h: rows times one group of a packed matrix. Define ROWS_MAX and INPUTS_MAX first.
 */
#ifndef SNUG_TESTS_BACKEND_GROUP_PRODUCT_H
#define SNUG_TESTS_BACKEND_GROUP_PRODUCT_H

#include <math.h>

#include "backend/cpu/ops.h"

typedef float Inputs[ROWS_MAX][INPUTS_MAX];
typedef float Outputs[ROWS_MAX][GROUP_WIDTH];

/* With `accumulates`, the product is added to ones. */
static inline void multiply(const Kernels *kernels, Tensor matrix, uint32_t group, Inputs in,
                            uint32_t rows, bool accumulates, Outputs out) {
    static Inputs prepared;
    memset(prepared, 0xFF, sizeof prepared);

    Product product;
    product_prepare(&product, kernels, &matrix);

    for (size_t row = 0; row < rows; row++) {
        product_store_input(&product, prepared, INPUTS_MAX, row, in[row], matrix.columns);
        for (size_t i = 0; i < GROUP_WIDTH; i++) out[row][i] = accumulates ? 1 : NAN;
    }

    Tile tile = {.input = prepared,
                 .input_stride = INPUTS_MAX,
                 .rows = rows,
                 .output = out[0],
                 .output_stride = GROUP_WIDTH,
                 .accumulates = accumulates};
    product_multiply(&product, group, &tile, true);
}

#endif
