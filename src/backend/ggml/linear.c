/* Products with weights, and the embedding. */
#include "backend/ggml/ops.h"

Node node_part(Tile *tile, Tensor matrix, const GpuPart *part) {
    Window window = {device_type(part->type), part->offset, part->columns, part->rows,
                     .depth = part->depth};
    return node_at(tile, matrix, window);
}

/* [rows, chosen, tokens] of a stack's vectors, which lie one after another at `offset`. */
static Node chosen_vectors(Tile *tile, Tensor stack, size_t offset, Node experts) {
    Node all = node_at(tile, stack,
                       (Window){GGML_TYPE_F32, offset, stack.rows, .rows = stack.stack_count});
    Node indices =
        ggml_reshape_1d(tile->nodes, ggml_cont(tile->nodes, experts), ggml_nelements(experts));

    return ggml_reshape_3d(tile->nodes, ggml_get_rows(tile->nodes, all, indices), stack.rows,
                           experts->ne[0], experts->ne[1]);
}

static Node add_bias(Tile *tile, const Linear *linear, Node sums, Node experts) {
    if (!tensor_exists(linear->bias)) return sums;
    if (!experts) return ggml_add(tile->nodes, sums, node_vector(tile, linear->bias));

    Window biases = {GGML_TYPE_F32, 0, linear->bias.columns, .rows = linear->weight.stack_count};
    return ggml_add_id(tile->nodes, sums, node_at(tile, linear->bias, biases), experts);
}

Node node_product(Tile *tile, const Linear *linear, Node in, Node experts) {
    Tensor weight = linear->weight;
    GpuMatrix matrix = gpu_matrix(weight);
    Node sums = NULL;

    for (const GpuPart *part = matrix.parts; part < matrix.parts + matrix.part_count; part++) {
        Node rows = node_part(tile, weight, part);
        Node padded = node_padded(tile, in, part->columns);
        Node own = experts ? ggml_mul_mat_id(tile->nodes, rows, padded, experts)
                           : ggml_mul_mat(tile->nodes, rows, padded);

        sums = sums ? ggml_concat(tile->nodes, sums, own, 0) : own;
    }

    if (matrix.scales_offset > 0) {
        Window scales = {GGML_TYPE_F32, matrix.scales_offset, weight.rows, .rows = 1};
        sums = ggml_mul(tile->nodes, sums,
                        experts ? chosen_vectors(tile, weight, scales.offset, experts)
                                : node_at(tile, weight, scales));
    }
    return add_bias(tile, linear, sums, experts);
}

typedef struct LinearJob {
    Tensor out;
    Tensor in;
    const Norm *norm;
    const Linear *linear;
    bool accumulates;
} LinearJob;

/* Not every back end pads at the start of a row. */
static Node after_zeros(Tile *tile, Node rows, uint32_t count) {
    if (count == 0) return rows;

    Node room = ggml_new_tensor_2d(tile->nodes, GGML_TYPE_F32, count, rows->ne[1]);
    return ggml_concat(tile->nodes, ggml_fill(tile->nodes, room, 0), rows, 0);
}

static void build_linear(Tile *tile, const void *context) {
    const LinearJob *job = context;
    Node before = job->accumulates ? node_rows(tile, job->out) : NULL;

    Node in = node_norm(tile, node_rows(tile, job->in), job->norm);
    in = after_zeros(tile, in, job->linear->input_offset);
    Node out = node_product(tile, job->linear, in, NULL);

    if (job->linear->weight.gated) out = ggml_swiglu(tile->nodes, out);
    if (before) out = ggml_add(tile->nodes, out, before);
    node_store(tile, job->out, out);
}

static void record_linear(Backend *backend, const LinearJob *job) {
    CHECK(job->in.rows == job->out.rows);
    CHECK(job->linear->input_offset + job->in.columns <= job->linear->weight.columns);
    graph_record(backend, "a linear layer", (Rows){0, job->in.rows}, build_linear, job);
}

void gpu_linear(Backend *backend, Tensor out, Tensor in, const Norm *norm, const Linear *linear) {
    record_linear(backend, &(LinearJob){out, in, norm, linear, false});
}

void gpu_linear_add(Backend *backend, Tensor out, Tensor in, const Linear *linear) {
    record_linear(backend, &(LinearJob){out, in, NULL, linear, true});
}

typedef struct EmbedJob {
    Tensor out;
    Tensor matrix;
    const uint32_t *tokens;
} EmbedJob;

/* Older versions of ggml's CUDA cannot look up a row of K-quants, as most GGUF files have. */
static bool can_look_up(const Tile *tile, Node table, Node tokens) {
    size_t bytes = (size_t)table->ne[0] * sizeof(float);
    struct ggml_tensor lookup = {
        .type = GGML_TYPE_F32,
        .ne = {table->ne[0], 1, 1, 1},
        .nb = {sizeof(float), bytes, bytes, bytes},
        .op = GGML_OP_GET_ROWS,
        .src = {table, tokens},
    };

    return !ggml_is_quantized(table->type) ||
           ggml_backend_dev_supports_op(((const Device *)tile->stage->gpu)->handle, &lookup);
}

static Node look_up_on_the_host(Tile *tile, const EmbedJob *job, Node table) {
    InputKey unshared = {.kind = INPUT_UNSHARED};
    size_t columns = (size_t)table->ne[0];
    size_t row_bytes = table->nb[1];

    Input blocks = graph_input(tile, unshared, GGML_TYPE_I8, row_bytes, 1);
    Input rows = graph_input(tile, unshared, GGML_TYPE_F32, columns, rows_count(tile->rows));

    /* A dry run has no buffer to read. */
    if (!blocks.is_new || !rows.is_new || !table->buffer) return rows.node;

    float *values = rows.values;
    for (uint32_t row = tile->rows.first; row < tile->rows.end; row++, values += columns) {
        device_read(job->matrix, job->tokens[row] * row_bytes, blocks.values, row_bytes);
        ggml_get_type_traits(table->type)->to_float(blocks.values, values, (int64_t)columns);
    }
    return rows.node;
}

static void build_embedding(Tile *tile, const void *context) {
    const EmbedJob *job = context;
    GpuMatrix matrix = gpu_matrix(job->matrix);
    uint32_t count = rows_count(tile->rows);

    Input tokens = graph_input(tile, (InputKey){.kind = INPUT_UNSHARED}, GGML_TYPE_I32, count, 1);
    if (tokens.is_new)
        memcpy(tokens.values, job->tokens + tile->rows.first, count * sizeof *job->tokens);

    CHECK(matrix.part_count == 1);
    Node table = node_part(tile, job->matrix, matrix.parts);
    Node rows = can_look_up(tile, table, tokens.node)
                    ? ggml_get_rows(tile->nodes, table, tokens.node)
                    : look_up_on_the_host(tile, job, table);

    if (matrix.scales_offset > 0) {
        Window window = {GGML_TYPE_F32, matrix.scales_offset, 1, .rows = job->matrix.rows};
        Node scales = ggml_get_rows(tile->nodes, node_at(tile, job->matrix, window), tokens.node);
        rows = ggml_mul(tile->nodes, rows, scales);
    }
    node_store(tile, job->out, node_columns(tile, rows, 0, job->matrix.columns));
}

void gpu_embed(Backend *backend, Tensor out, Tensor matrix, const Batch *batch) {
    for (uint32_t row = 0; row < batch->row_count; row++) CHECK(batch->tokens[row] < matrix.rows);

    graph_record(backend, "the embedding", (Rows){0, batch->row_count}, build_embedding,
                 &(EmbedJob){out, matrix, batch->tokens});
}
