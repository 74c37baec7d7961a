/* encoding.h: how a matrix's numbers are stored. */
#ifndef SNUG_BACKEND_ENCODING_H
#define SNUG_BACKEND_ENCODING_H

#include <stdbool.h>

#include "base/dtype.h"

typedef enum Encoding {
    ENCODING_PLAIN,      /* One `dtype` a weight. */
    ENCODING_FP8_ROWS,   /* E4M3, and a scale for each row. */
    ENCODING_FP8_BLOCKS, /* E4M3, and a scale for each 128 × 128 block. */
    ENCODING_MXFP4,      /* E2M1, and a power of two for each 32: 17 bytes. */
    ENCODING_NVFP4,      /* E2M1, an E4M3 scale for each 16 (9 bytes), and one for the tensor. */

    /* These are sized for plans, and no back end computes with them. */
    ENCODING_INT8_GROUPS, /* A 16-bit scale for each `group`. */
    ENCODING_INT4_GROUPS, /* The same, and with `has_zeros` a 4-bit zero point. */
} Encoding;

typedef struct MatrixSpec {
    Encoding encoding;
    DType dtype; /* For ENCODING_PLAIN. */
    uint32_t group;
    bool has_zeros;

    uint32_t rows;
    uint32_t columns;
    bool gated; /* Its first half of rows gates the second. */
} MatrixSpec;

#endif
