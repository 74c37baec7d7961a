/* Packs matrices into panels while they load. */
#include "backend/cpu/blocks/blocks.h"
#include "backend/cpu/ops.h"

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
    QuantizedRows quantized;
} PackJob;

static void pack_task(const void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    const PackJob *job = context;
    uint32_t columns = job->matrix.columns;
    uint32_t end = min_u32(job->count, (task + 1) * PANEL_WIDTH);

    for (uint32_t i = task * PANEL_WIDTH; i < end; i++) {
        Place place = matrix_place(job->matrix, job->first + i);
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

/* Blocks as they are stored, or plain rows to be rounded. */
static void pack_blocks_task(const void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    const PackJob *job = context;
    const Tensor *matrix = &job->matrix;
    size_t end = min_u32(job->count, (task + 1) * PANEL_WIDTH);

    Runs runs;
    runs_lay_out(matrix, &runs);

    for (size_t i = (size_t)task * PANEL_WIDTH; i < end; i++) {
        if (job->values)
            blocks_round_row(matrix, &runs, job->first + i, 0, matrix->columns, job->dtype,
                             job->values + i * matrix->columns * dtype_bytes(job->dtype), 1);
        else
            blocks_write_row(matrix, &runs, job->first + i, job->quantized.codes, i);
    }
}

static bool takes_plain(Tensor matrix, DType dtype) {
    if (matrix.encoding != ENCODING_PLAIN) return matrix.encoding == ENCODING_BLOCKS;
    return dtype == matrix.dtype || matrix.dtype == DTYPE_F32;
}

void cpu_write_matrix(Backend *backend, Tensor matrix, uint32_t first, uint32_t count, DType dtype,
                      const void *values) {
    CHECK((size_t)first + count <= matrix.rows && takes_plain(matrix, dtype));

    PackJob job = {matrix, first, count, .dtype = dtype, .values = values};
    thread_pool_run(cpu_of(backend)->host.pool,
                    matrix.encoding == ENCODING_BLOCKS ? pack_blocks_task : pack_task, &job,
                    (uint32_t)divide_up(count, PANEL_WIDTH));
}

static void pack_columns_task(const void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    const PackJob *job = context;
    Tensor matrix = job->matrix;
    uint32_t end = min_u32(matrix.rows, (task + 1) * GROUP_WIDTH);

    for (uint32_t row = task * GROUP_WIDTH; row < end; row++) {
        Place place = matrix_place(matrix, row);

        for (size_t k = 0; k < job->count; k++) {
            size_t from = k * matrix.rows + row;
            size_t to = panel_index(matrix.dtype, place.lane, job->first + k);

            if (matrix.dtype == DTYPE_F32)
                ((float *)place.panel)[to] = dtype_load(job->dtype, job->values, from);
            else
                ((uint16_t *)place.panel)[to] = ((const uint16_t *)job->values)[from];
        }
        pad_depth(place, matrix);
    }
}

static void round_columns_task(const void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    const PackJob *job = context;
    const Tensor *matrix = &job->matrix;
    size_t end = min_u32(matrix->rows, (task + 1) * GROUP_WIDTH);

    Runs runs;
    runs_lay_out(matrix, &runs);

    for (size_t row = (size_t)task * GROUP_WIDTH; row < end; row++)
        blocks_round_row(matrix, &runs, row, job->first, job->count, job->dtype,
                         job->values + row * dtype_bytes(job->dtype), matrix->rows);
}

void cpu_write_columns(Backend *backend, Tensor matrix, uint32_t first, uint32_t count, DType dtype,
                       const void *values) {
    CHECK((size_t)first + count <= matrix.columns && takes_plain(matrix, dtype));

    PackJob job = {matrix, first, count, .dtype = dtype, .values = values};
    thread_pool_run(cpu_of(backend)->host.pool,
                    matrix.encoding == ENCODING_BLOCKS ? round_columns_task : pack_columns_task,
                    &job, (uint32_t)divide_up(matrix.rows, GROUP_WIDTH));
}

static void pack_fp8(uint8_t *codes, size_t lane, const uint8_t *row, size_t columns) {
    for (size_t k = 0; k + 1 < columns; k += FP8_WORD_DEPTHS)
        memcpy(codes + panel_word_offset(ENCODING_FP8_ROWS, lane, k), row + k, FP8_WORD_DEPTHS);

    if (columns % 2 == 0) return;
    uint8_t last[FP8_WORD_DEPTHS] = {row[columns - 1], 0};
    memcpy(codes + panel_word_offset(ENCODING_FP8_ROWS, lane, columns - 1), last, sizeof last);
}

/* From nibbles in order to the order of fp4_word_shift: swaps the middle bytes, and then the middle
 * nibbles of each half. */
static uint32_t shuffle_nibbles(uint32_t word) {
    word = (word & 0xFF0000FF) | (word << 8 & 0x00FF0000) | (word >> 8 & 0x0000FF00);
    return (word & 0xF00FF00F) | (word << 4 & 0x0F000F00) | (word >> 4 & 0x00F000F0);
}

static void pack_fp4(uint8_t *codes, size_t lane, const uint8_t *row, const uint8_t *scales,
                     size_t group_count, size_t group) {
    for (size_t i = 0; i < group_count; i++) {
        codes[lane] = scales[i];
        codes += PANEL_WIDTH;

        for (size_t k = 0; k < group; k += FP4_WORD_DEPTHS) {
            uint32_t word;
            memcpy(&word, row, sizeof word);
            ((uint32_t *)codes)[lane] = shuffle_nibbles(word);

            codes += PANEL_WIDTH * sizeof word;
            row += sizeof word;
        }
    }
}

static void pack_quantized_task(const void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    const PackJob *job = context;
    QuantizedRows rows = job->quantized;
    PanelFormat format = matrix_panel_format(job->matrix);

    size_t columns = job->matrix.columns;
    size_t group = encoding_fp4_group(job->matrix.encoding);
    size_t scale_count = encoding_scale_count(job->matrix.encoding, job->matrix.columns);
    size_t end = min_u32(job->count, (task + 1) * GROUP_WIDTH);

    for (size_t i = (size_t)task * GROUP_WIDTH; i < end; i++) {
        Place place = matrix_place(job->matrix, job->first + i);
        uint8_t *codes = place.panel + format.codes_offset;

        if (group > 0)
            pack_fp4(codes, place.lane, rows.codes + i * columns / 2,
                     rows.group_scales + i * columns / group, columns / group, group);
        else
            pack_fp8(codes, place.lane, rows.codes + i * columns, columns);

        if (place.lane >= format.scale_lanes) continue;
        for (size_t k = 0; k < scale_count; k++)
            ((float *)place.panel)[k * format.scale_lanes + place.lane] =
                rows.scales[i * scale_count + k];
    }
}

void cpu_write_quantized(Backend *backend, Tensor matrix, uint32_t first, uint32_t count,
                         QuantizedRows rows) {
    CHECK((size_t)first + count <= matrix.rows && matrix.encoding != ENCODING_PLAIN);

    PackJob job = {matrix, first, count, .quantized = rows};
    ThreadPool *pool = cpu_of(backend)->host.pool;

    if (matrix.encoding == ENCODING_BLOCKS)
        thread_pool_run(pool, pack_blocks_task, &job, (uint32_t)divide_up(count, PANEL_WIDTH));
    else
        thread_pool_run(pool, pack_quantized_task, &job, (uint32_t)divide_up(count, GROUP_WIDTH));
}
