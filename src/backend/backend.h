/* backend.h: the ops that models are written in.
 * They are few and coarse, so that a back end can fuse inside them. None can fail or allocate. */
#ifndef SNUG_BACKEND_BACKEND_H
#define SNUG_BACKEND_BACKEND_H

#include "base/arena.h"
#include "base/dtype.h"

#define KV_PAGE_TOKENS 32
#define HEAD_DIM_MAX 1024

/* Only the back end that laid a tensor out knows what `data` points to. */
typedef struct Tensor {
    void *data;
    DType dtype;
    uint32_t rows; /* 0 for a tensor that the model does not have. */
    uint32_t columns;
    bool gated; /* A matrix whose first half of rows gates the second, by SwiGLU. */
} Tensor;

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
} Linear;

typedef struct Attention {
    uint32_t head_count;
    uint32_t kv_head_count;
    uint32_t head_dim;
    uint32_t window; /* Positions that a token sees, its own included; 0 for all. */
    bool rotates;    /* Half-split RoPE on queries and keys. */
    Norm query_norm; /* On each head, before RoPE. */
    Norm key_norm;
    Tensor cache;
} Attention;

/* The largest shapes that the ops will meet. */
typedef struct OpBounds {
    uint32_t rows;
    uint32_t spans;
    uint32_t linear_inputs;
    uint32_t head_dim;
} OpBounds;

typedef struct Backend Backend;

typedef struct BackendOps {
    /* Layout. All of these work on a measuring arena. */
    Tensor (*take_matrix)(Arena *arena, DType dtype, uint32_t rows, uint32_t columns, bool gated);
    Tensor (*take_vector)(Arena *arena, uint32_t columns);
    Tensor (*take_rows)(Arena *arena, uint32_t rows, uint32_t columns);
    Tensor (*take_cache)(Arena *arena, const Attention *attention, uint32_t page_count);
    void (*take_workspace)(Backend *backend, Arena *arena, const OpBounds *bounds);

    /* Loading, from row-major host memory. `first` and `count` are rows, or a vector's elements. */
    void (*write_matrix)(Backend *backend, Tensor matrix, uint32_t first, uint32_t count,
                         DType dtype, const void *values);
    void (*write_vector)(Backend *backend, Tensor vector, uint32_t first, uint32_t count,
                         DType dtype, const void *values);

    void (*embed)(Backend *backend, Tensor out, Tensor matrix, const Batch *batch);

    /* Each row's cosines and then sines, of position × frequency, times `scale`. */
    void (*rope_angles)(Backend *backend, Tensor out, Tensor frequencies, float scale,
                        const Batch *batch);

    /* out = linear(norm(in)), where `norm` may be NULL. */
    void (*linear)(Backend *backend, Tensor out, Tensor in, const Norm *norm, const Linear *linear);

    /* out += linear(in). */
    void (*linear_add)(Backend *backend, Tensor out, Tensor in, const Linear *linear);

    /* Stores the keys and values of `qkv`, then attends causally. Overwrites `qkv`. */
    void (*attend)(Backend *backend, Tensor out, Tensor qkv, Tensor angles,
                   const Attention *attention, const Batch *batch);

    /* Row i of `out` becomes row `rows[i]` of `in`. */
    void (*select_rows)(Backend *backend, Tensor out, Tensor in, const uint32_t *rows);

    /* Finishes the ops so far, and gives one row on the host. For samplers, never for models. */
    const float *(*read_row)(Backend *backend, Tensor rows, uint32_t row);
} BackendOps;

/* The first member of each back end's own state. */
struct Backend {
    const BackendOps *ops;
};

#endif
