/* blocks.h: GGUF's block formats, in which a run of one row's weights shares its scales. */
#ifndef SNUG_BASE_BLOCKS_H
#define SNUG_BASE_BLOCKS_H

#include <stddef.h>
#include <stdint.h>

typedef enum BlockType {
    BLOCK_NONE,
    BLOCK_Q8_0,
    BLOCK_Q4_0,
    BLOCK_Q4_1,
    BLOCK_Q5_0,
    BLOCK_Q5_1,
    BLOCK_Q2_K,
    BLOCK_Q3_K,
    BLOCK_Q4_K,
    BLOCK_Q5_K,
    BLOCK_Q6_K,
    BLOCK_IQ4_NL,
    BLOCK_IQ4_XS,
    BLOCK_MXFP4,
    BLOCK_TYPE_COUNT,
} BlockType;

typedef struct BlockFormat {
    const char *name;
    uint32_t weights;
    uint32_t bytes;
} BlockFormat;

extern const BlockFormat block_formats[BLOCK_TYPE_COUNT];

/* `columns` is a whole number of blocks, here and below. */
static inline size_t block_row_bytes(BlockType type, size_t columns) {
    return columns / block_formats[type].weights * block_formats[type].bytes;
}

void block_row_to_floats(BlockType type, const uint8_t *row, size_t columns, float *out);

#endif
