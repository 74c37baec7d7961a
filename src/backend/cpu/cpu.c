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

static void take_workspace(Backend *backend, Arena *arena, const OpBounds *bounds) {
    CpuBackend *cpu = cpu_of(backend);
    size_t thread_bytes = max_size(linear_thread_bytes(bounds), attention_thread_bytes(bounds));

    cpu->bounds = *bounds;
    cpu->linear_input = take_rows(arena, bounds->rows, bounds->linear_inputs).data;
    cpu->span_tasks = arena_take(arena, bounds->spans, sizeof *cpu->span_tasks);
    cpu->thread_bytes = round_up(thread_bytes, ARENA_ALIGN);
    cpu->thread_memory = arena_take(arena, cpu->host.thread_count, cpu->thread_bytes);
}

static void write_vector(Backend *backend, Tensor vector, uint32_t first, uint32_t count,
                         DType dtype, const void *values) {
    (void)backend;
    CHECK((size_t)first + count <= vector.columns);

    float *out = (float *)vector.data + first;
    for (uint32_t i = 0; i < count; i++) out[i] = dtype_load(dtype, values, i);
}

static void select_rows(Backend *backend, Tensor out, Tensor in, const uint32_t *rows) {
    (void)backend;
    for (uint32_t i = 0; i < out.rows; i++)
        memcpy(row_at(out, i), row_at(in, rows[i]), in.columns * sizeof(float));
}

static const float *read_row(Backend *backend, Tensor rows, uint32_t row) {
    (void)backend;
    return row_at(rows, row);
}

static const BackendOps cpu_ops = {
    .take_matrix = cpu_take_matrix,
    .take_vector = take_vector,
    .take_rows = take_rows,
    .take_cache = cpu_take_cache,
    .take_workspace = take_workspace,
    .write_matrix = cpu_write_matrix,
    .write_vector = write_vector,
    .embed = cpu_embed,
    .rope_angles = cpu_rope_angles,
    .linear = cpu_linear,
    .linear_add = cpu_linear_add,
    .attend = cpu_attend,
    .select_rows = select_rows,
    .read_row = read_row,
};

CpuBackend cpu_backend(Host host) {
    return (CpuBackend){.backend.ops = &cpu_ops, .host = host};
}
