/* tensor.h: what every op takes. */
#ifndef SNUG_BACKEND_TENSOR_H
#define SNUG_BACKEND_TENSOR_H

#include "backend/encoding.h"
#include "base/arena.h"

#define KV_PAGE_TOKENS 32
#define HEAD_DIM_MAX 1024

/* Only the back end that laid a tensor out knows what `data` points to. */
typedef struct Tensor {
    void *data;
    DType dtype;
    Encoding encoding;
    BlockRun runs[BLOCK_RUNS_MAX];
    uint32_t rows; /* 0 for a tensor that the model does not have. */
    uint32_t columns;
    bool gated;       /* A matrix whose first half of rows gates the second, by SwiGLU. */
    bool interleaved; /* These two are as in MatrixSpec. */
    bool ragged;
    size_t stride; /* In a store, the bytes of each row: a page or a slot. */

    /* A store of pages in a pool that models share has no `data`: each page is in some block. */
    uint8_t *const *blocks;
    size_t block_offset;

    /* On a GPU, `data` is a region of its memory. */
    size_t offset;
    uint16_t stack_count; /* Experts are one stack there, and each tensor is one of it. */
    uint16_t stack_index;
    HeadRows head_rows;
} Tensor;

static inline uint8_t *store_row(const Tensor *store, uint32_t row) {
    CHECK(row < store->rows);
    if (store->blocks) return store->blocks[row] + store->block_offset;
    return (uint8_t *)store->data + row * store->stride;
}

static inline bool tensor_exists(Tensor tensor) {
    return tensor.rows > 0;
}

static inline Tensor tensor_first_rows(Tensor tensor, uint32_t rows) {
    CHECK(rows <= tensor.rows);
    tensor.rows = rows;
    return tensor;
}

/* Consecutive tokens of one sequence. */
typedef struct Span {
    uint32_t first_row;
    uint32_t row_count;
    uint32_t first_position;
    const uint32_t *pages; /* The sequence's page table, from position 0. */
    uint32_t slot;         /* Its row in every fixed state. At position 0 that holds anything. */
} Span;

/* The tokens of a step, a row each. */
typedef struct Batch {
    const uint32_t *tokens;
    const uint32_t *row_spans; /* The index of each row's span. */
    uint32_t row_count;
    const Span *spans;
    uint32_t span_count;
} Batch;

static inline uint32_t batch_position(const Batch *batch, uint32_t row) {
    const Span *span = &batch->spans[batch->row_spans[row]];
    return span->first_position + (row - span->first_row);
}

/* RMS norm. */
typedef struct Norm {
    Tensor weight;
    float epsilon;
} Norm;

typedef struct Linear {
    Tensor weight; /* [outputs, inputs] */
    Tensor bias;

    /* A rank's inputs may begin and end inside a block of weights. It holds the whole blocks, and
     * the inputs that it lacks count as zero: this many before its own, and any after. */
    uint32_t input_offset;
} Linear;

typedef struct Backend Backend;

#endif
