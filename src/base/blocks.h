/* blocks.h: GGUF's block formats, in which a run of one row's weights shares its scales.
 *
 * They order their bits differently, and all mean the same:
 *     weight = scale × factor × value(code) + minimum × minimum factor
 * where each group of weights has its own factors, in the formats that have any. */
#ifndef SNUG_BASE_BLOCKS_H
#define SNUG_BASE_BLOCKS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BLOCK_WEIGHTS_MAX 256
#define BLOCK_GROUPS_MAX 16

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

    uint32_t code_bits;
    uint32_t group;
    uint32_t factor_bits; /* 0 where the block is one group. */

    /* With a minimum, codes and factors count from zero, and else from the middle of their range.
     */
    bool has_minimum;
    bool scale_is_e8m0;
    const int8_t *values; /* Of the 16 codes, where they are not evenly spaced. */
} BlockFormat;

extern const BlockFormat block_formats[BLOCK_TYPE_COUNT];

/* One block with each field in a byte of its own, as unsigned bits. */
typedef struct BlockFields {
    uint16_t scale;
    uint16_t minimum; /* F16, as the scale is unless it is E8M0. */
    uint8_t factors[BLOCK_GROUPS_MAX];
    uint8_t minimum_factors[BLOCK_GROUPS_MAX];
    uint8_t codes[BLOCK_WEIGHTS_MAX];
} BlockFields;

/* What a code or a factor of `bits` counts from. */
static inline int block_zero(const BlockFormat *format, uint32_t bits) {
    return format->has_minimum ? 0 : (1 << bits) / 2;
}

/* `columns` is a whole number of blocks, here and below. */
static inline size_t block_row_bytes(BlockType type, size_t columns) {
    return columns / block_formats[type].weights * block_formats[type].bytes;
}

typedef struct GroupScale {
    float scale;
    float minimum;
} GroupScale;

/* With the group's factors applied. */
GroupScale block_group_scale(const BlockFormat *format, const BlockFields *fields, size_t group);

void block_unpack(BlockType type, const uint8_t *block, BlockFields *fields);
void block_fields_to_floats(const BlockFormat *format, const BlockFields *fields, float *out);
void block_row_to_floats(BlockType type, const uint8_t *row, size_t columns, float *out);

/* To Q8_0 or Q4_0. */
void block_row_from_floats(BlockType type, const float *values, size_t columns, uint8_t *row);

#endif
