/* nodes.h: what the ops build their tiles from. Shapes are ggml's, with the columns first. */
#ifndef SNUG_BACKEND_GGML_NODES_H
#define SNUG_BACKEND_GGML_NODES_H

#include "backend/ggml/graph.h"

/* [columns, rows, depth] at `offset` bytes into a tensor. A `stride` of 0 packs the rows. */
typedef struct Window {
    enum ggml_type type;
    size_t offset;
    size_t columns;
    size_t rows;
    size_t depth;
    size_t stride;
} Window;

Node node_at(Tile *tile, Tensor tensor, Window window);
Node node_vector(Tile *tile, Tensor vector);

/* The tile's rows of some activations. */
Node node_rows(Tile *tile, Tensor rows);

/* `count` runs of `dim` columns in each of the tile's rows, as [dim, count, rows]. */
typedef struct Heads {
    size_t first_column;
    size_t dim;
    size_t count;
    size_t stride; /* In columns; 0 for `dim`. */
} Heads;

Node node_heads(Tile *tile, Tensor rows, Heads heads);

/* Some columns of every row, packed. */
Node node_columns(Tile *tile, Node node, size_t first, size_t count);

/* These return `node` itself where it already is so. */
Node node_packed(Tile *tile, Node node);
Node node_padded(Tile *tile, Node node, size_t columns);

/* For a tensor that the model may not have. */
Node node_norm(Tile *tile, Node node, const Norm *norm);

/* RoPE on [dim, heads, rows]. */
Node node_rotate(Tile *tile, Node node, Tensor angles, const Batch *batch, bool interleaves);

/* Asks for sums in F32, where a kernel would take F16. */
Node node_exact(Node node);

/* Makes `value` the tile's rows of `out`. No other node may use it. */
void node_store(Tile *tile, Tensor out, Node value);

/* linear.c: of [columns, rows], and with `experts` [chosen, rows] of [columns, 1 or chosen, rows].
 */
Node node_product(Tile *tile, const Linear *linear, Node in, Node experts);
Node node_part(Tile *tile, Tensor matrix, const GpuPart *part);

static inline const Span *span_at(const Batch *batch, uint32_t row) {
    return &batch->spans[batch->row_spans[row]];
}

#endif
