/* Matrices as panels: packing rows while loading, and reading them back as embeddings.
 * In a gated matrix, a group is a panel of gates and the panel that they gate. */
#include "backend/cpu/ops.h"

uint32_t matrix_group_count(Tensor matrix) {
    if (matrix.gated) return (uint32_t)divide_up(matrix.rows / 2, PANEL_WIDTH);
    return (uint32_t)divide_up(matrix.rows, GROUP_WIDTH);
}

Tensor cpu_take_matrix(Arena *arena, MatrixSpec spec) {
    Tensor matrix = {.dtype = spec.dtype,
                     .encoding = spec.encoding,
                     .rows = spec.rows,
                     .columns = spec.columns,
                     .gated = spec.gated};
    size_t group_bytes = GROUP_PANELS * panel_bytes(spec.dtype, spec.columns);

    matrix.data = arena_take(arena, matrix_group_count(matrix), group_bytes);
    return matrix;
}

void matrix_read_panel(const Kernels *kernels, Tensor matrix, uint32_t panel, uint32_t first,
                       uint32_t count, float *out) {
    (void)kernels;
    const uint8_t *packed =
        (uint8_t *)matrix.data + panel * panel_bytes(matrix.dtype, matrix.columns);

    for (size_t k = 0; k < count; k++)
        for (size_t lane = 0; lane < PANEL_WIDTH; lane++)
            out[k * PANEL_WIDTH + lane] =
                dtype_load(matrix.dtype, packed, panel_index(matrix.dtype, lane, first + k));
}

typedef struct Place {
    uint8_t *panel;
    size_t lane;
} Place;

static Place place_of(Tensor matrix, size_t row) {
    size_t panel = row / PANEL_WIDTH;

    if (matrix.gated) {
        size_t half = matrix.rows / 2;
        panel = row % half / PANEL_WIDTH * GROUP_PANELS + row / half;
        row %= half;
    }
    return (Place){(uint8_t *)matrix.data + panel * panel_bytes(matrix.dtype, matrix.columns),
                   row % PANEL_WIDTH};
}

static void pack_bf16(Place place, const uint16_t *row, uint32_t columns) {
    uint16_t *panel = (uint16_t *)place.panel;

    for (size_t k = 0; k + 1 < columns; k += 2)
        memcpy(panel + panel_index(DTYPE_BF16, place.lane, k), row + k, 2 * sizeof *row);
    if (columns % 2) panel[panel_index(DTYPE_BF16, place.lane, columns - 1)] = row[columns - 1];
}

static void pack_f16(Place place, const uint16_t *row, uint32_t columns) {
    uint16_t *panel = (uint16_t *)place.panel;
    for (size_t k = 0; k < columns; k++) panel[panel_index(DTYPE_F16, place.lane, k)] = row[k];
}

static void pack_f32(Place place, DType dtype, const void *row, uint32_t columns) {
    float *panel = (float *)place.panel;
    for (size_t k = 0; k < columns; k++)
        panel[panel_index(DTYPE_F32, place.lane, k)] = dtype_load(dtype, row, k);
}

/* An odd depth ends in a zero. The lanes past the last row hold anything: nobody reads their sums.
 */
static void pad_depth(Place place, Tensor matrix) {
    if (panel_depth(matrix.columns) == matrix.columns) return;

    size_t element_bytes = dtype_bytes(matrix.dtype);
    size_t index = panel_index(matrix.dtype, place.lane, matrix.columns);
    memset(place.panel + index * element_bytes, 0, element_bytes);
}

typedef struct PackJob {
    Tensor matrix;
    uint32_t first;
    uint32_t count;
    DType dtype;
    const uint8_t *values;
} PackJob;

static void pack_task(const void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    const PackJob *job = context;
    uint32_t columns = job->matrix.columns;
    uint32_t end = min_u32(job->count, (task + 1) * PANEL_WIDTH);

    for (uint32_t i = task * PANEL_WIDTH; i < end; i++) {
        Place place = place_of(job->matrix, job->first + i);
        const void *row = job->values + (size_t)i * columns * dtype_bytes(job->dtype);

        if (job->matrix.dtype == DTYPE_BF16)
            pack_bf16(place, row, columns);
        else if (job->matrix.dtype == DTYPE_F16)
            pack_f16(place, row, columns);
        else
            pack_f32(place, job->dtype, row, columns);

        pad_depth(place, job->matrix);
    }
}

void cpu_write_matrix(Backend *backend, Tensor matrix, uint32_t first, uint32_t count, DType dtype,
                      const void *values) {
    CHECK((size_t)first + count <= matrix.rows);
    CHECK(dtype == matrix.dtype || matrix.dtype == DTYPE_F32);

    PackJob job = {matrix, first, count, dtype, values};
    thread_pool_run(cpu_of(backend)->host.pool, pack_task, &job,
                    (uint32_t)divide_up(count, PANEL_WIDTH));
}

typedef struct EmbedJob {
    Tensor out;
    Tensor matrix;
    const uint32_t *tokens;
} EmbedJob;

static void embed_task(const void *context, uint32_t row, uint32_t thread) {
    (void)thread;
    const EmbedJob *job = context;
    DType dtype = job->matrix.dtype;
    CHECK(job->tokens[row] < job->matrix.rows);

    Place place = place_of(job->matrix, job->tokens[row]);
    float *out = row_at(job->out, row);

    for (size_t k = 0; k < job->matrix.columns; k++)
        out[k] = dtype_load(dtype, place.panel, panel_index(dtype, place.lane, k));
}

void cpu_embed(Backend *backend, Tensor out, Tensor matrix, const Batch *batch) {
    EmbedJob job = {out, matrix, batch->tokens};
    thread_pool_run(cpu_of(backend)->host.pool, embed_task, &job, batch->row_count);
}
