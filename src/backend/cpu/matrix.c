/* Matrices as panels: laying them out, and reading them back.
 * In a gated matrix, a group is a panel of gates and the panel that they gate. */
#include "backend/cpu/blocks/blocks.h"
#include "backend/cpu/ops.h"

_Static_assert(PART_ALIGNMENT % PANEL_WIDTH == 0, "aligned parts must not share a panel");

uint32_t matrix_group_count(Tensor matrix) {
    if (matrix.gated) return (uint32_t)divide_up(matrix.rows / 2, PANEL_WIDTH);
    return (uint32_t)divide_up(matrix.rows, GROUP_WIDTH);
}

PanelFormat matrix_panel_format(Tensor matrix) {
    Encoding encoding = matrix.encoding;
    if (encoding == ENCODING_PLAIN)
        return (PanelFormat){.bytes = panel_bytes(matrix.dtype, matrix.columns)};

    size_t lanes = encoding == ENCODING_FP8_ROWS || matrix.ragged ? PANEL_WIDTH : 1;
    size_t scale_bytes = lanes * encoding_scale_count(encoding, matrix.columns) * sizeof(float);

    /* FP8's loads stay aligned. FP4's scale bytes leave its own aligned only to a byte a lane. */
    size_t align = encoding_fp4_group(encoding) > 0 ? PANEL_WIDTH : PANEL_WIDTH * FP8_WORD_DEPTHS;
    size_t offset = round_up(scale_bytes, align);
    size_t depth = round_up(matrix.columns, max_u32(encoding_fp4_group(encoding), FP8_WORD_DEPTHS));

    return (PanelFormat){lanes, offset, offset + panel_code_bytes(encoding, depth)};
}

Tensor cpu_take_matrix(Arena *arena, MatrixSpec spec) {
    Tensor matrix = {.dtype = spec.dtype,
                     .encoding = spec.encoding,
                     .rows = spec.rows,
                     .columns = spec.columns,
                     .gated = spec.gated,
                     .interleaved = spec.interleaved,
                     .ragged = spec.ragged};

    if (spec.encoding == ENCODING_BLOCKS) {
        Runs runs;
        memcpy(matrix.runs, spec.runs, sizeof matrix.runs);
        runs_lay_out(&matrix, &runs);

        matrix.data = arena_take(arena, 1, runs.bytes);
        return matrix;
    }

    bool is_packed = spec.encoding != ENCODING_INT4_GROUPS;
    spec.rows = GROUP_WIDTH;
    size_t group_bytes =
        is_packed ? GROUP_PANELS * matrix_panel_format(matrix).bytes : matrix_spec_bytes(spec);

    matrix.data = arena_take(arena, matrix_group_count(matrix), group_bytes);
    return matrix;
}

void matrix_read_scales(Tensor matrix, PanelFormat format, const uint8_t *panel, uint32_t depth,
                        float *scales) {
    float unit = encoding_fp4_group(matrix.encoding) > 0 ? 1 : FP8_SHRINK;
    size_t block = matrix.encoding == ENCODING_FP8_BLOCKS ? depth / FP8_BLOCK : 0;
    const float *stored = (const float *)panel + block * format.scale_lanes;

    if (matrix.encoding == ENCODING_MXFP4 || format.scale_lanes == 1) {
        float scale = matrix.encoding == ENCODING_MXFP4 ? unit : unit * stored[0];
        for (size_t lane = 0; lane < PANEL_WIDTH; lane++) scales[lane] = scale;
    } else {
        for (size_t lane = 0; lane < PANEL_WIDTH; lane++) scales[lane] = unit * stored[lane];
    }
}

static void read_plain(const Kernels *kernels, DType dtype, const uint8_t *panel, uint32_t first,
                       uint32_t count, float *out) {
    size_t done = dtype == DTYPE_BF16 ? count - count % 2 : 0;
    kernels->widen_panel(out, panel + panel_bytes(dtype, first), done);

    for (size_t k = done; k < count; k++)
        for (size_t lane = 0; lane < PANEL_WIDTH; lane++)
            out[k * PANEL_WIDTH + lane] =
                dtype_load(dtype, panel, panel_index(dtype, lane, first + k));
}

static void read_quantized(const Kernels *kernels, Tensor matrix, const uint8_t *panel,
                           uint32_t first, uint32_t count, float *restrict out) {
    PanelFormat format = matrix_panel_format(matrix);
    uint32_t end = first + count;

    for (uint32_t start = first - first % SLAB_DEPTH; start < end; start += SLAB_DEPTH) {
        const uint8_t *bytes =
            panel + format.codes_offset + panel_code_bytes(matrix.encoding, start);
        uint32_t depth = min_u32(SLAB_DEPTH, panel_depth(matrix.columns) - start);

        _Alignas(ARENA_ALIGN) float slab[SLAB_DEPTH][PANEL_WIDTH];
        kernels->expand(slab, DTYPE_F32,
                        &(Codes){matrix.encoding, bytes, depth,
                                 bytes + panel_code_bytes(matrix.encoding, depth)});

        float scales[PANEL_WIDTH];
        matrix_read_scales(matrix, format, panel, start, scales);

        for (size_t k = max_u32(start, first); k < min_u32(start + depth, end); k++)
            for (size_t lane = 0; lane < PANEL_WIDTH; lane++)
                out[(k - first) * PANEL_WIDTH + lane] = slab[k - start][lane] * scales[lane];
    }
}

static void read_block_rows(Tensor matrix, size_t first_row, size_t row_count, uint32_t first,
                            uint32_t count, float *out) {
    Runs runs;
    runs_lay_out(&matrix, &runs);

    for (size_t i = 0; i < row_count; i++)
        blocks_read_row(&matrix, &runs, first_row + i, first, count, out + i, row_count);
}

void matrix_read_panel(const Kernels *kernels, Tensor matrix, uint32_t panel, uint32_t first,
                       uint32_t count, float *out) {
    if (matrix.encoding == ENCODING_BLOCKS) {
        read_block_rows(matrix, (size_t)panel * PANEL_WIDTH, PANEL_WIDTH, first, count, out);
        return;
    }

    const uint8_t *packed = (uint8_t *)matrix.data + panel * matrix_panel_format(matrix).bytes;

    if (matrix.encoding == ENCODING_PLAIN)
        read_plain(kernels, matrix.dtype, packed, first, count, out);
    else
        read_quantized(kernels, matrix, packed, first, count, out);
}

Seat matrix_seat(Tensor matrix, size_t row) {
    if (!matrix.gated)
        return (Seat){row / GROUP_WIDTH, row % GROUP_WIDTH / PANEL_WIDTH, row % PANEL_WIDTH};

    size_t half = matrix.rows / 2;
    size_t output = matrix.interleaved ? row / 2 : row % half;
    return (Seat){output / PANEL_WIDTH, matrix.interleaved ? row % 2 : row / half,
                  output % PANEL_WIDTH};
}

Place matrix_place(Tensor matrix, size_t row) {
    Seat seat = matrix_seat(matrix, row);
    size_t panel = seat.group * GROUP_PANELS + seat.side;
    return (Place){(uint8_t *)matrix.data + panel * matrix_panel_format(matrix).bytes, seat.lane};
}

typedef struct EmbedJob {
    Tensor out;
    Tensor matrix;
    const uint32_t *tokens;
} EmbedJob;

static void read_quantized_row(Tensor matrix, Place place, float *out) {
    PanelFormat format = matrix_panel_format(matrix);
    const uint8_t *codes = place.panel + format.codes_offset;
    float scales[PANEL_WIDTH];

    for (uint32_t k = 0; k < matrix.columns; k++) {
        if (k % SLAB_DEPTH == 0) matrix_read_scales(matrix, format, place.panel, k, scales);
        out[k] = panel_code_value(matrix.encoding, codes, place.lane, k) * scales[place.lane];
    }
}

static void embed_task(const void *context, uint32_t row, uint32_t thread) {
    (void)thread;
    const EmbedJob *job = context;
    DType dtype = job->matrix.dtype;
    CHECK(job->tokens[row] < job->matrix.rows);

    float *out = row_at(job->out, row);
    if (job->matrix.encoding == ENCODING_BLOCKS) {
        read_block_rows(job->matrix, job->tokens[row], 1, 0, job->matrix.columns, out);
        return;
    }

    Place place = matrix_place(job->matrix, job->tokens[row]);
    if (job->matrix.encoding != ENCODING_PLAIN) {
        read_quantized_row(job->matrix, place, out);
        return;
    }

    for (size_t k = 0; k < job->matrix.columns; k++)
        out[k] = dtype_load(dtype, place.panel, panel_index(dtype, place.lane, k));
}

void cpu_embed(Backend *backend, Tensor out, Tensor matrix, const Batch *batch) {
    EmbedJob job = {out, matrix, batch->tokens};
    thread_pool_run(cpu_of(backend)->host.pool, embed_task, &job, batch->row_count);
}
