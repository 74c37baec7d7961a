/* encoding.h: how a matrix's numbers are stored. */
#ifndef SNUG_BACKEND_ENCODING_H
#define SNUG_BACKEND_ENCODING_H

#include <stdbool.h>

#include "base/blocks.h"
#include "base/dtype.h"
#include "base/size.h"

#define FP8_BLOCK 128
#define MXFP4_GROUP 32
#define NVFP4_GROUP 16
#define PART_ALIGNMENT 16

typedef enum Encoding {
    ENCODING_PLAIN,      /* One `dtype` a weight. */
    ENCODING_FP8_ROWS,   /* E4M3, and a scale for each row. */
    ENCODING_FP8_BLOCKS, /* E4M3, and a scale for each 128 × 128 block. */
    ENCODING_MXFP4,      /* E2M1, and a power of two for each 32: 17 bytes. */
    ENCODING_NVFP4,      /* E2M1, an E4M3 scale for each 16 (9 bytes), and one for the tensor. */
    ENCODING_BLOCKS,     /* GGUF's blocks, of the types that the matrix's runs give. */

    /* AWQ and GPTQ, which are sized for plans and not run: a 16-bit scale for each `group`, and
     * with `has_zeros` a 4-bit zero point. */
    ENCODING_INT4_GROUPS,
} Encoding;

#define BLOCK_RUNS_MAX 4

/* Consecutive rows of one type. A file may quantize the parts of a stacked matrix differently. */
typedef struct BlockRun {
    uint32_t type : 8; /* A BlockType. */
    uint32_t rows : 24;
} BlockRun;

/* In latent attention's expansion, each head's rows of keys and then of values. Else zero. */
typedef struct HeadRows {
    uint16_t keys;
    uint16_t values;
} HeadRows;

typedef struct MatrixSpec {
    Encoding encoding;
    DType dtype; /* For ENCODING_PLAIN. */
    uint32_t group;
    bool has_zeros;
    BlockRun runs[BLOCK_RUNS_MAX]; /* For ENCODING_BLOCKS: they cover the rows in order. */

    uint32_t rows;
    uint32_t columns;
    bool gated;       /* Its first half of rows gates the second. */
    bool interleaved; /* It is written with gates in the even rows, and not the first half. */
    bool ragged;      /* It stacks parts that meet off a multiple of PART_ALIGNMENT rows. */
    HeadRows head_rows;
} MatrixSpec;

/* Whole rows of a quantized matrix, each array row-major. */
typedef struct QuantizedRows {
    const uint8_t *codes; /* In FP4, the even column is the low nibble. Or blocks, as stored. */
    const uint8_t *group_scales; /* FP4's byte for each group. */
    const float *scales;         /* encoding_scale_count for each row. */
} QuantizedRows;

/* The weights that share a scale byte, or 0 outside FP4. */
static inline uint32_t encoding_fp4_group(Encoding encoding) {
    if (encoding == ENCODING_MXFP4) return MXFP4_GROUP;
    return encoding == ENCODING_NVFP4 ? NVFP4_GROUP : 0;
}

/* The floats that scale one row. */
static inline uint32_t encoding_scale_count(Encoding encoding, uint32_t columns) {
    if (encoding == ENCODING_FP8_BLOCKS) return (uint32_t)divide_up(columns, FP8_BLOCK);
    return encoding == ENCODING_FP8_ROWS || encoding == ENCODING_NVFP4 ? 1 : 0;
}

/* With its scales, before a back end's padding. */
size_t matrix_spec_bytes(MatrixSpec spec);

#endif
