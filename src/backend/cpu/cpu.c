#include "backend/cpu/cpu.h"

#include "backend/cpu/ops.h"

static Tensor take_vector(Arena *arena, uint32_t columns) {
    float *data = arena_take(arena, columns, sizeof *data);
    return (Tensor){.data = data, .dtype = DTYPE_F32, .rows = 1, .columns = columns};
}

static Tensor take_rows(Arena *arena, uint32_t rows, uint32_t columns) {
    float *data = arena_take(arena, rows, row_stride(columns) * sizeof *data);
    return (Tensor){.data = data, .dtype = DTYPE_F32, .rows = rows, .columns = columns};
}

static Tensor take_store(Arena *arena, uint32_t rows, size_t row_bytes) {
    size_t stride = round_up(row_bytes, ARENA_ALIGN);
    return (Tensor){.data = arena_take(arena, rows, stride), .rows = rows, .stride = stride};
}

/* One op runs at a time, so they all use the same scratch. */
static void take_workspace(Backend *backend, Arena *arena, const OpBounds *bounds) {
    CpuBackend *cpu = cpu_of(backend);
    const OpScratch needs[] = {attention_scratch(bounds, cpu->host.thread_count),
                               experts_scratch(bounds), latent_scratch(bounds),
                               delta_net_scratch(bounds)};
    OpScratch most = {.thread_bytes = linear_thread_bytes(bounds)};

    for (size_t i = 0; i < COUNT(needs); i++) {
        most.shared_bytes = max_size(most.shared_bytes, needs[i].shared_bytes);
        most.thread_bytes = max_size(most.thread_bytes, needs[i].thread_bytes);
    }

    cpu->bounds = *bounds;
    cpu->linear_input = take_rows(arena, bounds->rows, bounds->linear_inputs).data;
    cpu->shared_bytes = most.shared_bytes;
    cpu->shared_memory = arena_take(arena, 1, cpu->shared_bytes);
    cpu->thread_bytes = round_up(most.thread_bytes, ARENA_ALIGN);
    cpu->thread_memory = arena_take(arena, cpu->host.thread_count, cpu->thread_bytes);
}

static void write_vector(Backend *backend, Tensor vector, uint32_t first, uint32_t count,
                         DType dtype, const void *values) {
    (void)backend;
    CHECK((size_t)first + count <= vector.columns);

    float *out = (float *)vector.data + first;
    for (uint32_t i = 0; i < count; i++) out[i] = dtype_load(dtype, values, i);
}

static void norm_rows(Backend *backend, Tensor out, Tensor in, const Norm *norm) {
    for (uint32_t i = 0; i < in.rows; i++)
        cpu_of(backend)->host.kernels->rms_norm(row_at(out, i), row_at(in, i), norm->weight.data,
                                                norm->epsilon, in.columns);
}

static void copy_slot(Backend *backend, Tensor store, uint32_t from, uint32_t to) {
    (void)backend;
    CHECK(from < store.rows && to < store.rows && from != to);

    uint8_t *slots = store.data;
    memcpy(slots + to * store.stride, slots + from * store.stride, store.stride);
}

static void clear_rows(Backend *backend, Tensor rows) {
    (void)backend;
    memset(rows.data, 0, rows.rows * row_stride(rows.columns) * sizeof(float));
}

static void select_rows(Backend *backend, Tensor out, Tensor in, const uint32_t *rows) {
    (void)backend;
    for (uint32_t i = 0; i < out.rows; i++)
        memcpy(row_at(out, i), row_at(in, rows[i]), in.columns * sizeof(float));
}

static void read_rows(Backend *backend, Tensor rows, float *values) {
    (void)backend;
    for (uint32_t i = 0; i < rows.rows; i++, values += rows.columns)
        memcpy(values, row_at(rows, i), rows.columns * sizeof *values);
}

static void write_rows(Backend *backend, Tensor rows, const float *values) {
    (void)backend;
    for (uint32_t i = 0; i < rows.rows; i++, values += rows.columns)
        memcpy(row_at(rows, i), values, rows.columns * sizeof *values);
}

static const float *read_row(Backend *backend, Tensor rows, uint32_t row) {
    (void)backend;
    return row_at(rows, row);
}

static float *open_rows(Tensor rows, size_t *count) {
    *count = rows.rows * row_stride(rows.columns);
    return rows.data;
}

static const BackendOps cpu_ops = {
    .take_matrix = cpu_take_matrix,
    .take_vector = take_vector,
    .take_rows = take_rows,
    .take_store = take_store,
    .take_fp8_store = take_store,
    .take_workspace = take_workspace,
    .write_matrix = cpu_write_matrix,
    .write_quantized = cpu_write_quantized,
    .write_columns = cpu_write_columns,
    .write_vector = write_vector,
    .embed = cpu_embed,
    .rope_angles = cpu_rope_angles,
    .norm = norm_rows,
    .linear = cpu_linear,
    .linear_add = cpu_linear_add,
    .attend = cpu_attend,
    .copy_slot = copy_slot,
    .clear_rows = clear_rows,
    .select_rows = select_rows,
    .read_rows = read_rows,
    .write_rows = write_rows,
    .read_row = read_row,
    .open_rows = open_rows,
    .experts = &cpu_experts_ops,
    .latent = &cpu_latent_ops,
    .delta_net = &cpu_delta_net_ops,
};

CpuBackend cpu_backend(Host host) {
    return (CpuBackend){.backend.ops = &cpu_ops, .host = host};
}
