#include "backend/self_test/rig.h"

#include <math.h>

#include "base/hash.h"

static uint64_t draw_bits(Rig *rig) {
    return hash_mix(rig->draws++);
}

float rig_draw(Rig *rig) {
    return (float)(draw_bits(rig) >> 40) * 0x1p-23F - 1;
}

static float *draw_floats(Rig *rig, Arena *staging, size_t count, float middle, float spread) {
    float *values = arena_take(staging, count, sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = middle + spread * rig_draw(rig);
    return values;
}

static uint8_t *draw_bytes(Rig *rig, Arena *staging, size_t count, uint8_t mask, uint8_t set) {
    uint8_t *bytes = arena_take(staging, count, 1);
    for (size_t i = 0; i < count; i++) bytes[i] = (uint8_t)((draw_bits(rig) & mask) | set);
    return bytes;
}

void rig_start(Rig *rig, OpBounds bounds) {
    bounds.rows = RIG_ROWS_MAX;
    bounds.spans = RIG_SPANS_MAX;
    rig->ops->take_workspace(rig->backend, &rig->memory, &bounds);
}

void rig_fill(Rig *rig, Tensor rows, float scale) {
    Arena staging = rig->staging;
    size_t count = (size_t)rows.rows * rows.columns;
    rig->ops->write_rows(rig->backend, rows, draw_floats(rig, &staging, count, 0, scale));
}

Tensor rig_rows(Rig *rig, uint32_t rows, uint32_t columns) {
    Tensor tensor = rig->ops->take_rows(&rig->memory, rows, columns);
    rig_fill(rig, tensor, 1);
    return tensor;
}

static void fill_vector(Rig *rig, Tensor vector, float middle, float spread) {
    Arena staging = rig->staging;
    rig->ops->write_vector(rig->backend, vector, 0, vector.columns, DTYPE_F32,
                           draw_floats(rig, &staging, vector.columns, middle, spread));
}

Tensor rig_vector(Rig *rig, uint32_t columns, float middle, float spread) {
    Tensor vector = rig->ops->take_vector(&rig->memory, columns);
    fill_vector(rig, vector, middle, spread);
    return vector;
}

Norm rig_norm(Rig *rig, uint32_t columns) {
    return (Norm){rig_vector(rig, columns, 1, 0.5F), 1e-5F};
}

static void load_plain(Rig *rig, Tensor matrix, uint32_t first, uint32_t count) {
    Arena staging = rig->staging;
    size_t total = (size_t)count * matrix.columns;
    float *values = draw_floats(rig, &staging, total, 0, 3 / sqrtf((float)matrix.columns));

    /* For F16, a sign, an exponent near that of the others, and any fraction. */
    uint16_t *halves = arena_take(&staging, total, sizeof *halves);
    for (size_t i = 0; i < total; i++)
        halves[i] = matrix.dtype == DTYPE_BF16 ? bf16_from_float(values[i])
                                               : (uint16_t)((draw_bits(rig) & 0x8FFF) | 0x2000);

    rig->ops->write_matrix(rig->backend, matrix, first, count, matrix.dtype,
                           matrix.dtype == DTYPE_F32 ? (void *)values : halves);
}

static void load_scaled(Rig *rig, Tensor matrix, uint32_t first, uint32_t count) {
    Arena staging = rig->staging;
    size_t total = (size_t)count * matrix.columns;
    size_t scale_count = encoding_scale_count(matrix.encoding, matrix.columns);

    /* The rows of one write share their scales, as they do in a checkpoint. */
    float *scales = draw_floats(rig, &staging, count * scale_count, 0.03F, 0.02F);
    for (size_t i = scale_count; matrix.encoding != ENCODING_FP8_ROWS && i < count * scale_count;
         i++)
        scales[i] = scales[i - scale_count];

    bool is_fp4 = encoding_fp4_group(matrix.encoding) > 0;
    QuantizedRows rows = {draw_bytes(rig, &staging, total, is_fp4 ? 0xFF : 0x8F, is_fp4 ? 0 : 0x40),
                          .scales = scales};
    if (matrix.encoding == ENCODING_MXFP4)
        rows.group_scales = draw_bytes(rig, &staging, total / MXFP4_GROUP, 3, 120);
    if (matrix.encoding == ENCODING_NVFP4)
        rows.group_scales = draw_bytes(rig, &staging, total / NVFP4_GROUP, 0xF, 0x30);

    rig->ops->write_quantized(rig->backend, matrix, first, count, rows);
}

/* Every pair of bytes is a small F16, wherever a format keeps its scales. */
static void load_blocks(Rig *rig, Tensor matrix, BlockRun run, uint32_t first) {
    Arena staging = rig->staging;
    size_t total = run.rows * block_row_bytes(run.type, matrix.columns);
    uint8_t *codes = draw_bytes(rig, &staging, total, 0xFF, 0);

    for (size_t i = 1; i < total; i += 2) codes[i] = (codes[i] & 0x87) | 0x10;
    rig->ops->write_quantized(rig->backend, matrix, first, run.rows,
                              (QuantizedRows){.codes = codes});
}

void rig_load(Rig *rig, Linear linear, MatrixSpec spec) {
    if (tensor_exists(linear.bias)) fill_vector(rig, linear.bias, 0, 0.5F);

    for (uint32_t first = 0, run = 0; first < spec.rows;) {
        uint32_t count = min_u32(3 * PART_ALIGNMENT, spec.rows - first);

        if (spec.encoding == ENCODING_BLOCKS) {
            count = spec.runs[run].rows;
            load_blocks(rig, linear.weight, spec.runs[run++], first);
        } else {
            (spec.encoding == ENCODING_PLAIN ? load_plain : load_scaled)(rig, linear.weight, first,
                                                                         count);
        }
        first += count;
    }
}

Linear rig_linear(Rig *rig, MatrixSpec spec, bool has_bias) {
    Linear linear = {.weight = rig->ops->take_matrix(&rig->memory, spec)};
    if (has_bias) linear.bias = rig->ops->take_vector(&rig->memory, spec.rows);

    rig_load(rig, linear, spec);
    return linear;
}

float *rig_take_results(Rig *rig, uint32_t rows, uint32_t columns) {
    CHECK(rig->results.used == 0 || columns == rig->result_columns);
    float *values = (float *)(rig->results.base + rig->results.used);

    rig->result_columns = columns;
    rig->results.used += (size_t)rows * columns * sizeof *values;
    CHECK(rig->results.used <= rig->results.size);
    return values;
}

void rig_keep(Rig *rig, Tensor rows) {
    rig->ops->read_rows(rig->backend, rows, rig_take_results(rig, rows.rows, rows.columns));
}
