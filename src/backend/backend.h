/* backend.h: the ops that models are written in.
 * They are few and coarse, so that a back end can fuse inside them. None can fail or allocate. */
#ifndef SNUG_BACKEND_BACKEND_H
#define SNUG_BACKEND_BACKEND_H

#include "backend/ops/attention.h"
#include "backend/ops/delta_net.h"
#include "backend/ops/experts.h"
#include "backend/ops/latent.h"

/* The largest shapes that the ops will meet. */
typedef struct OpBounds {
    uint32_t rows;
    uint32_t spans;
    uint32_t linear_inputs;
    uint32_t head_dim;

    ExpertBounds experts;
    LatentBounds latent;
    DeltaNetBounds delta_net;
} OpBounds;

/* The sizes of a cache that a back end's kernels may need rounded up. */
typedef enum Padded {
    PADDED_PAGE_COUNT,
    PADDED_HEAD,
    PADDED_LATENT,
    PADDED_STATE, /* Both sides of a delta net's matrix, from the longer. */
} Padded;

typedef struct BackendOps {
    /* Layout. All of these work on a measuring arena. */
    Tensor (*take_matrix)(Arena *arena, MatrixSpec spec);
    Tensor (*take_vector)(Arena *arena, uint32_t columns);
    Tensor (*take_rows)(Arena *arena, uint32_t rows, uint32_t columns);
    Tensor (*take_store)(Arena *arena, uint32_t rows, size_t row_bytes);
    Tensor (*take_fp8_store)(Arena *arena, uint32_t rows, size_t row_bytes); /* A value a byte. */
    void (*take_workspace)(Backend *backend, Arena *arena, const OpBounds *bounds);

    /* These two may be NULL. The first lays out `count` experts' like linears as one, and gives the
     * first; the others differ from it in `stack_index`. */
    Linear (*take_stack)(Arena *arena, MatrixSpec spec, uint32_t count, bool has_bias);
    uint32_t (*pad)(Padded what, uint32_t size);

    /* Loading, from row-major host memory. `first` and `count` are rows, or a vector's elements. */
    void (*write_matrix)(Backend *backend, Tensor matrix, uint32_t first, uint32_t count,
                         DType dtype, const void *values);
    void (*write_quantized)(Backend *backend, Tensor matrix, uint32_t first, uint32_t count,
                            QuantizedRows rows);
    void (*write_vector)(Backend *backend, Tensor vector, uint32_t first, uint32_t count,
                         DType dtype, const void *values);

    /* As write_matrix, from the matrix's transpose: `first` and `count` are columns. */
    void (*write_columns)(Backend *backend, Tensor matrix, uint32_t first, uint32_t count,
                          DType dtype, const void *values);

    void (*embed)(Backend *backend, Tensor out, Tensor matrix, const Batch *batch);

    /* What the ops need to turn each row by position × frequency, and to scale it. On the CPU that
     * is the cosines and then the sines. */
    void (*rope_angles)(Backend *backend, Tensor out, Tensor frequencies, float scale,
                        const Batch *batch);

    void (*norm)(Backend *backend, Tensor out, Tensor in, const Norm *norm);

    /* out = linear(norm(in)), where `norm` may be NULL. */
    void (*linear)(Backend *backend, Tensor out, Tensor in, const Norm *norm, const Linear *linear);

    /* out += linear(in). */
    void (*linear_add)(Backend *backend, Tensor out, Tensor in, const Linear *linear);

    /* Stores the keys and values of `qkv`, and attends causally. Overwrites `qkv`.
     * Spans run in any order, so none may read a page that another writes. */
    void (*attend)(Backend *backend, Tensor out, Tensor qkv, Tensor angles,
                   const Attention *attention, const Batch *batch);

    void (*copy_slot)(Backend *backend, Tensor store, uint32_t from, uint32_t to);

    void (*clear_rows)(Backend *backend, Tensor rows);

    /* Row i of `out` becomes row `rows[i]` of `in`. */
    void (*select_rows)(Backend *backend, Tensor out, Tensor in, const uint32_t *rows);

    /* For stages, samplers and exchanges, never for blocks. These finish the ops so far, and copy
     * packed rows. Rows that are on the host can also be read in place; elsewhere `read_row` is
     * NULL. */
    void (*read_rows)(Backend *backend, Tensor rows, float *values);
    void (*write_rows)(Backend *backend, Tensor rows, const float *values);
    const float *(*read_row)(Backend *backend, Tensor rows, uint32_t row);

    /* For exchanges: rows that are on the host, and the padding between them, as `count` floats to
     * change in place. NULL elsewhere. */
    float *(*open_rows)(Tensor rows, size_t *count);

    /* Ends a step: until then, ops may only have been recorded. NULL where each runs at once. */
    void (*finish)(Backend *backend);

    const ExpertOps *experts;
    const LatentOps *latent;
    const DeltaNetOps *delta_net;
} BackendOps;

/* The first member of each back end's own state. */
struct Backend {
    const BackendOps *ops;
};

static inline uint32_t backend_pad(const Backend *backend, Padded what, uint32_t size) {
    return backend->ops->pad ? backend->ops->pad(what, size) : size;
}

#endif
