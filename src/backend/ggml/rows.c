/* The small ops, and moving rows to and from the host. */
#include "backend/ggml/ops.h"

/* For an op that has no rows to split. */
static const Rows whole = {0, 1};

typedef struct RowsJob {
    Tensor out;
    Tensor in;
    const Norm *norm;
    const uint32_t *rows;
} RowsJob;

static void build_divisors(Tile *tile, const void *context) {
    const RowsJob *job = context;
    Node frequencies = node_vector(tile, job->in);
    Node divisors = ggml_div(tile->nodes, ggml_fill(tile->nodes, frequencies, 1), frequencies);

    device_place(divisors, job->out, 0);
}

/* ggml's RoPE finds its own cosines and sines. */
void gpu_rope_angles(Backend *backend, Tensor out, Tensor frequencies, float scale,
                     const Batch *batch) {
    (void)batch;
    ((GpuBackend *)backend)->rope_scale = scale;
    if (frequencies.columns > 0)
        graph_record(backend, "RoPE", whole, build_divisors, &(RowsJob){out, .in = frequencies});
}

static void build_norm(Tile *tile, const void *context) {
    const RowsJob *job = context;
    node_store(tile, job->out, node_norm(tile, node_rows(tile, job->in), job->norm));
}

void gpu_norm(Backend *backend, Tensor out, Tensor in, const Norm *norm) {
    graph_record(backend, "a norm", (Rows){0, in.rows}, build_norm,
                 &(RowsJob){out, in, .norm = norm});
}

/* As integers, whose bits no kernel changes. */
static void build_slot_copy(Tile *tile, const void *context) {
    const RowsJob *job = context;
    size_t stride = job->in.stride;
    Window from = {GGML_TYPE_I32, job->rows[0] * stride, stride / sizeof(int32_t), .rows = 1};
    Window to = {GGML_TYPE_I32, job->rows[1] * stride, stride / sizeof(int32_t), .rows = 1};

    ggml_cpy(tile->nodes, node_at(tile, job->in, from), node_at(tile, job->in, to));
}

void gpu_copy_slot(Backend *backend, Tensor store, uint32_t from, uint32_t to) {
    CHECK(from < store.rows && to < store.rows && from != to);
    RowsJob job = {.in = store, .rows = (const uint32_t[]){from, to}};
    graph_record(backend, "a snapshot", whole, build_slot_copy, &job);
}

static void build_zeros(Tile *tile, const void *context) {
    const RowsJob *job = context;
    node_store(tile, job->out, ggml_fill(tile->nodes, node_rows(tile, job->out), 0));
}

void gpu_clear_rows(Backend *backend, Tensor rows) {
    graph_record(backend, "a rank's sums", (Rows){0, rows.rows}, build_zeros,
                 &(RowsJob){.out = rows});
}

static void build_selection(Tile *tile, const void *context) {
    const RowsJob *job = context;
    uint32_t count = rows_count(tile->rows);

    Input rows = graph_input(tile, (InputKey){.kind = INPUT_UNSHARED}, GGML_TYPE_I32, count, 1);
    if (rows.is_new) memcpy(rows.values, job->rows + tile->rows.first, count * sizeof *job->rows);

    Node all =
        node_at(tile, job->in, (Window){GGML_TYPE_F32, 0, job->in.columns, .rows = job->in.rows});
    node_store(tile, job->out, ggml_get_rows(tile->nodes, all, rows.node));
}

void gpu_select_rows(Backend *backend, Tensor out, Tensor in, const uint32_t *rows) {
    graph_record(backend, "a choice of rows", (Rows){0, out.rows}, build_selection,
                 &(RowsJob){out, in, .rows = rows});
}

static size_t bytes_of(Tensor rows) {
    return (size_t)rows.rows * rows.columns * sizeof(float);
}

void gpu_read_rows(Backend *backend, Tensor rows, float *values) {
    if (graph_finish(backend)) device_read(rows, 0, values, bytes_of(rows));
}

void gpu_write_rows(Backend *backend, Tensor rows, const float *values) {
    if (graph_finish(backend)) device_write(rows, 0, values, bytes_of(rows));
}

void gpu_finish(Backend *backend) {
    graph_finish(backend);
}
