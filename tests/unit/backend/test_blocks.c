/* Block matrices at every level, against their weights as floats, in double precision.
 * Memory starts as NaNs, so anything that reads what it should not shows. */
#include "unit/unit.h"

#include <math.h>

#include "backend/cpu/ops.h"

#define ROWS_MAX 19
#define INPUTS_MAX 1280
#define OUTPUTS_MAX 70

#include "unit/backend/group_product.h"

typedef struct Sample {
    Arena arena;
    CpuBackend cpu;
    uint64_t seed;

    Tensor matrix;
    float weights[OUTPUTS_MAX][INPUTS_MAX];
} Sample;

static bool is_moderate(const BlockFormat *format, const BlockFields *fields) {
    if (format->scale_is_e8m0) return fields->scale > 100 && fields->scale < 140;
    return fabsf(f16_to_float(fields->scale)) < 4 && fabsf(f16_to_float(fields->minimum)) < 4;
}

/* Any bits at all, but for scales that overflow. */
static void random_block(uint64_t *seed, BlockType type, uint8_t *block) {
    BlockFields fields = {0};
    do {
        for (size_t i = 0; i < block_formats[type].bytes; i++)
            block[i] = (uint8_t)random_below(seed, 256);
        block_unpack(type, block, &fields);
    } while (!is_moderate(&block_formats[type], &fields));
}

static void write_run(Sample *sample, uint32_t first, BlockRun run) {
    static uint8_t stored[2 * OUTPUTS_MAX * INPUTS_MAX];
    size_t columns = sample->matrix.columns;
    size_t row_bytes = block_row_bytes(run.type, columns);

    for (size_t at = 0; at < run.rows * row_bytes; at += block_formats[run.type].bytes)
        random_block(&sample->seed, run.type, stored + at);
    for (size_t i = 0; i < run.rows; i++)
        block_row_to_floats(run.type, stored + i * row_bytes, columns, sample->weights[first + i]);

    cpu_write_quantized(&sample->cpu.backend, sample->matrix, first, run.rows,
                        (QuantizedRows){.codes = stored});
}

/* The first run has `type`. The others have any, and meet anywhere. */
static MatrixSpec random_spec(uint64_t *seed, BlockType type) {
    MatrixSpec spec = {.encoding = ENCODING_BLOCKS, .gated = random_below(seed, 2)};
    spec.rows = 2 + 2 * random_below(seed, OUTPUTS_MAX / 2);
    spec.interleaved = spec.gated && random_below(seed, 3) == 0;

    uint32_t unit = 0;
    for (uint32_t i = 0, left = spec.rows; left > 0; i++) {
        bool is_last = i + 1 == BLOCK_RUNS_MAX || spec.interleaved || random_below(seed, 2);
        spec.runs[i] = (BlockRun){type, is_last ? left : 1 + random_below(seed, left)};
        left -= spec.runs[i].rows;

        unit = max_u32(unit, block_formats[type].weights);
        type = 1 + random_below(seed, BLOCK_TYPE_COUNT - 1);
    }

    spec.columns = unit * (1 + random_below(seed, INPUTS_MAX / unit));
    return spec;
}

static void sample_open(Sample *sample, const Kernels *kernels) {
    sample->arena = test_arena(MIB);
    memset(sample->arena.base, 0xFF, sample->arena.size);
    sample->cpu = cpu_backend((Host){thread_pool_layout(&sample->arena, 1), 1, kernels});
}

static void for_each_sample(void (*check)(Sample *sample)) {
    static Sample sample;

    for (size_t level = 0; kernels_supported(level); level++) {
        for (uint64_t i = 0; i < (uint64_t)5 * (BLOCK_TYPE_COUNT - 1); i++) {
            sample_open(&sample, kernels_supported(level));
            sample.seed = i << 32;

            MatrixSpec spec = random_spec(&sample.seed, 1 + i % (BLOCK_TYPE_COUNT - 1));
            sample.matrix = cpu_take_matrix(&sample.arena, spec);
            for (uint32_t run = 0, first = 0; first < spec.rows; first += spec.runs[run++].rows)
                write_run(&sample, first, spec.runs[run]);

            check(&sample);
            arena_release(&sample.arena);
        }
    }
}

/* Values that 8 bits hold exactly. Some strips are all at the limit, where sums could saturate. */
static void random_inputs(uint64_t *seed, float *in) {
    for (size_t first = 0; first < INPUTS_MAX; first += STRIP_DEPTH) {
        float scale = ldexpf(random_below(seed, 2) ? 1 : -1, -(int)random_below(seed, 8));
        bool is_extreme = random_below(seed, 8) == 0;

        for (size_t k = 0; k < STRIP_DEPTH; k++)
            in[first + k] = scale * (is_extreme ? 127 : (float)random_below(seed, 255) - 127);
        in[first + random_below(seed, STRIP_DEPTH)] = scale * 127;
    }
}

static void check_sum(const Sample *sample, size_t row, const float *in, double start, float got) {
    double wanted = start;
    double size = start;

    for (size_t k = 0; k < sample->matrix.columns; k++) {
        wanted += (double)in[k] * sample->weights[row][k];
        size += fabs((double)in[k] * sample->weights[row][k]);
    }
    assert_that(fabs(got - wanted) <= 1e-6 * size, "%s: %g is not %g",
                sample->cpu.host.kernels->name, got, wanted);
}

static void check_group(Sample *sample, uint32_t group, Inputs in) {
    bool accumulates = random_below(&sample->seed, 2);
    uint32_t few_rows = 1 + random_below(&sample->seed, 6);

    Outputs together;
    Outputs few;
    multiply(sample->cpu.host.kernels, sample->matrix, group, in, ROWS_MAX, accumulates, together);
    multiply(sample->cpu.host.kernels, sample->matrix, group, in, few_rows, accumulates, few);

    for (size_t output = 0; output < sample->matrix.rows; output++) {
        Seat seat = matrix_seat(sample->matrix, output);
        size_t column = seat.side * PANEL_WIDTH + seat.lane;
        if (seat.group != group) continue;

        for (size_t row = 0; row < ROWS_MAX; row++)
            check_sum(sample, output, in[row], accumulates, together[row][column]);
        for (size_t row = 0; row < few_rows; row++)
            assert_memory_equal(&few[row][column], &together[row][column], sizeof(float));
    }
}

static void check_products(Sample *sample) {
    static Inputs in;
    for (size_t row = 0; row < ROWS_MAX; row++) random_inputs(&sample->seed, in[row]);

    for (uint32_t group = 0; group < matrix_group_count(sample->matrix); group++)
        check_group(sample, group, in);
}

TEST(products_are_right_and_the_same_for_any_number_of_rows) {
    for_each_sample(check_products);
}

static const float *embed(Sample *sample, uint32_t token) {
    Backend *backend = &sample->cpu.backend;
    Tensor out = backend->ops->take_rows(&sample->arena, 1, sample->matrix.columns);

    backend->ops->embed(backend, out, sample->matrix, &(Batch){.tokens = &token, .row_count = 1});
    return row_at(out, 0);
}

static void check_reading(Sample *sample) {
    Tensor matrix = sample->matrix;
    uint32_t row = random_below(&sample->seed, matrix.rows);
    assert_memory_equal(embed(sample, row), sample->weights[row], matrix.columns * sizeof(float));
    if (matrix.gated) return;

    uint32_t first = random_below(&sample->seed, matrix.columns) / 2 * 2;
    uint32_t count = 1 + random_below(&sample->seed, matrix.columns - first);
    static float panel[INPUTS_MAX][PANEL_WIDTH];
    matrix_read_panel(sample->cpu.host.kernels, matrix, row / PANEL_WIDTH, first, count, panel[0]);

    for (size_t k = 0; k < count; k++)
        assert_true(panel[k][row % PANEL_WIDTH] == sample->weights[row][first + k]);
}

TEST(embeddings_and_panels_read_back_exactly) {
    for_each_sample(check_reading);
}

TEST(inputs_round_to_the_nearest_of_255_levels) {
    for (uint64_t level = 0, seed = 0; kernels_supported(level); level++) {
        float in[3][STRIP_DEPTH] = {0};
        for (size_t k = 0; k < STRIP_DEPTH; k++) {
            in[0][k] = random_float(&seed);
            in[2][k] = NAN;
        }

        InputStrip strips[3];
        kernels_supported(level)->blocks->to_strips(strips, in[0], COUNT(strips) * STRIP_DEPTH);

        assert_true(strips[0].scale <= 1.0F / 127);
        for (size_t k = 0; k < STRIP_DEPTH; k++)
            assert_true(fabsf(strips[0].codes[k] - in[0][k] / strips[0].scale) <= 0.5001F);
        assert_true(strips[1].scale == 0 && strips[1].biases[BOTH_HALVES] == 0);
        assert_true(isnan(strips[2].scale));
    }
}

static void check_odd_inputs(Sample *sample) {
    static Inputs in;
    for (size_t k = 0; k < STRIP_DEPTH; k++) {
        in[1][k] = NAN;
        in[2][k] = INFINITY;
    }

    Outputs out;
    multiply(sample->cpu.host.kernels, sample->matrix, 0, in, 3, false, out);
    assert_true(out[0][0] == 0 && isnan(out[1][0]) && !isfinite(out[2][0]));
}

TEST(zeros_give_zero_and_overflow_is_not_hidden) {
    for_each_sample(check_odd_inputs);
}

TEST(plain_rows_and_columns_round_alike) {
    static Sample sample;
    static float columns[INPUTS_MAX][OUTPUTS_MAX];

    for (size_t row = 0; row < OUTPUTS_MAX; row++)
        for (size_t k = 0; k < INPUTS_MAX; k++)
            columns[k][row] = sample.weights[row][k] = random_float(&sample.seed);

    for (BlockType type = BLOCK_Q8_0; type <= BLOCK_Q4_0; type++) {
        MatrixSpec spec = {ENCODING_BLOCKS, .runs = {{type, OUTPUTS_MAX}}, .rows = OUTPUTS_MAX,
                           .columns = INPUTS_MAX};
        sample_open(&sample, kernels_supported(0));
        Backend *backend = &sample.cpu.backend;

        sample.matrix = cpu_take_matrix(&sample.arena, spec);
        cpu_write_matrix(backend, sample.matrix, 0, OUTPUTS_MAX, DTYPE_F32, sample.weights);
        const float *by_rows = embed(&sample, 37);

        sample.matrix = cpu_take_matrix(&sample.arena, spec);
        cpu_write_columns(backend, sample.matrix, 0, 96, DTYPE_F32, columns);
        cpu_write_columns(backend, sample.matrix, 96, INPUTS_MAX - 96, DTYPE_F32, columns[96]);
        assert_memory_equal(embed(&sample, 37), by_rows, sizeof sample.weights[0]);

        /* Rounding to even steps errs by step / sqrt(12). */
        double squares = 0;
        for (size_t k = 0; k < INPUTS_MAX; k++) squares += pow(by_rows[k] - columns[k][37], 2);
        assert_true(sqrt(12 * squares / INPUTS_MAX) < (type == BLOCK_Q8_0 ? 1.0 / 128 : 1.0 / 8));
        arena_release(&sample.arena);
    }
}

TEST(packing_adds_under_a_fiftieth_to_the_stored_size) {
    for (BlockType type = BLOCK_NONE + 1; type < BLOCK_TYPE_COUNT; type++) {
        MatrixSpec spec = {ENCODING_BLOCKS, .runs = {{type, 6144}}, .rows = 6144, .columns = 2048};
        Arena count = {0};
        cpu_take_matrix(&count, spec);

        assert_in_range(count.used, matrix_spec_bytes(spec), matrix_spec_bytes(spec) * 102 / 100);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_are_right_and_the_same_for_any_number_of_rows),
        cmocka_unit_test(embeddings_and_panels_read_back_exactly),
        cmocka_unit_test(inputs_round_to_the_nearest_of_255_levels),
        cmocka_unit_test(zeros_give_zero_and_overflow_is_not_hidden),
        cmocka_unit_test(plain_rows_and_columns_round_alike),
        cmocka_unit_test(packing_adds_under_a_fiftieth_to_the_stored_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
