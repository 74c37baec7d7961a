/* Quantized matrices at every level, against their definitions in double precision.
 * Memory starts as NaNs, so anything that reads what it should not shows. */
#include "unit/unit.h"

#include <math.h>

#include "backend/cpu/ops.h"
#include "unit/backend/values.h"

#define ROWS_MAX 11
#define INPUTS_MAX 320
#define OUTPUTS_MAX 70
#define SCALES_MAX 3

#include "unit/backend/group_product.h"

/* A random matrix, as it is stored and as it is packed. */
typedef struct Sample {
    Arena arena;
    CpuBackend cpu;
    uint64_t seed;

    Tensor matrix;
    uint8_t codes[OUTPUTS_MAX * INPUTS_MAX];
    uint8_t group_scales[OUTPUTS_MAX * INPUTS_MAX / NVFP4_GROUP];
    float scales[OUTPUTS_MAX * SCALES_MAX];
} Sample;

static double minifloat(int code, int exponent_bits, int mantissa_bits) {
    int mantissa = code % (1 << mantissa_bits);
    int exponent = (code >> mantissa_bits) % (1 << exponent_bits);
    int bias = (1 << (exponent_bits - 1)) - 1;

    double size = exponent == 0
                      ? ldexp(mantissa, 1 - bias - mantissa_bits)
                      : ldexp(mantissa + (1 << mantissa_bits), exponent - bias - mantissa_bits);
    return code >> (exponent_bits + mantissa_bits) ? -size : size;
}

static double weight_at(const Sample *sample, size_t row, size_t column) {
    size_t at = row * sample->matrix.columns + column;
    double fp8 = minifloat(sample->codes[at], 4, 3);
    double fp4 = minifloat(sample->codes[at / 2] >> (at % 2 * 4) & 0xF, 2, 1);

    switch (sample->matrix.encoding) {
    case ENCODING_FP8_ROWS: return fp8 * sample->scales[row];
    case ENCODING_MXFP4: return ldexp(fp4, sample->group_scales[at / 32] - 127);
    case ENCODING_NVFP4:
        return fp4 * minifloat(sample->group_scales[at / 16], 4, 3) * sample->scales[row];
    default:
        return fp8 * sample->scales[row * divide_up(sample->matrix.columns, 128) + column / 128];
    }
}

static void fill(Sample *sample) {
    Tensor matrix = sample->matrix;
    uint64_t *seed = &sample->seed;

    for (size_t i = 0; i < COUNT(sample->codes); i++)
        sample->codes[i] = (uint8_t)random_below(seed, 256);
    for (size_t i = 0; i < COUNT(sample->group_scales); i++)
        sample->group_scales[i] =
            (uint8_t)(matrix.encoding == ENCODING_MXFP4 ? 117 + random_below(seed, 14)
                                                        : random_below(seed, 127));

    size_t width = encoding_scale_count(matrix.encoding, matrix.columns);
    bool by_row = matrix.ragged || matrix.encoding == ENCODING_FP8_ROWS;

    for (size_t i = 0; i < matrix.rows * width; i++) {
        bool is_new = by_row || i / width % PART_ALIGNMENT == 0;
        sample->scales[i] = is_new ? random_float(seed) : sample->scales[i - width];
    }
}

static void sample_open(Sample *sample, const Kernels *kernels, Encoding encoding, uint64_t seed) {
    *sample = (Sample){.arena = test_arena(MIB), .seed = seed};
    memset(sample->arena.base, 0xFF, sample->arena.size);
    sample->cpu = cpu_backend((Host){thread_pool_layout(&sample->arena, 1), 1, kernels});

    Error err;
    assert_ok(thread_pool_start(sample->cpu.host.pool, &err), err);

    uint32_t unit = max_u32(encoding_fp4_group(encoding), 1);
    MatrixSpec spec = {.encoding = encoding, .ragged = random_below(&sample->seed, 2)};
    spec.rows = 1 + random_below(&sample->seed, OUTPUTS_MAX);
    spec.columns = unit * (1 + random_below(&sample->seed, INPUTS_MAX / unit));

    sample->matrix = cpu_take_matrix(&sample->arena, spec);
    fill(sample);
    cpu_write_quantized(&sample->cpu.backend, sample->matrix, 0, spec.rows,
                        (QuantizedRows){sample->codes, sample->group_scales, sample->scales});
}

static void for_each_sample(void (*check)(Sample *sample)) {
    static Sample sample;

    for (size_t level = 0; kernels_supported(level); level++) {
        for (uint64_t i = 0; i < 48; i++) {
            sample_open(&sample, kernels_supported(level), ENCODING_FP8_ROWS + i % 4, i << 32);
            check(&sample);

            thread_pool_stop(sample.cpu.host.pool);
            arena_release(&sample.arena);
        }
    }
}

static void check_sum(const Sample *sample, size_t row, const float *in, double start, float got) {
    double wanted = start;
    double size = start;

    for (size_t k = 0; k < sample->matrix.columns; k++) {
        wanted += in[k] * weight_at(sample, row, k);
        size += fabs(in[k] * weight_at(sample, row, k));
    }
    assert_that(fabs(got - wanted) <= 1e-6 * size, "%g is not %g", got, wanted);
}

static void check_products(Sample *sample) {
    Inputs in;
    for (size_t row = 0; row < ROWS_MAX; row++)
        for (size_t k = 0; k < INPUTS_MAX; k++) in[row][k] = random_narrow(&sample->seed);

    for (uint32_t group = 0; group < matrix_group_count(sample->matrix); group++) {
        size_t first = (size_t)group * GROUP_WIDTH;
        size_t count = min_size(GROUP_WIDTH, sample->matrix.rows - first);
        bool accumulates = random_below(&sample->seed, 2);

        Outputs together;
        multiply(sample->cpu.host.kernels, sample->matrix, group, in, ROWS_MAX, accumulates,
                 together);
        for (size_t row = 0; row < ROWS_MAX; row++)
            for (size_t i = 0; i < count; i++)
                check_sum(sample, first + i, in[row], accumulates, together[row][i]);

        for (uint32_t rows = 1; rows <= TILE_STREAMING_ROWS + 1; rows++) {
            Outputs few;
            multiply(sample->cpu.host.kernels, sample->matrix, group, in, rows, accumulates, few);
            for (size_t row = 0; row < rows; row++)
                assert_memory_equal(few[row], together[row], count * sizeof(float));
        }
    }
}

TEST(products_are_right_and_the_same_for_any_number_of_rows) {
    for_each_sample(check_products);
}

static void check_panels(Sample *sample) {
    Tensor matrix = sample->matrix;
    uint32_t first = random_below(&sample->seed, matrix.columns) / 2 * 2;
    uint32_t count = 1 + random_below(&sample->seed, matrix.columns - first);

    for (uint32_t row = 0; row < matrix.rows; row++) {
        float panel[INPUTS_MAX + 1][PANEL_WIDTH];
        panel[count][0] = 7;
        matrix_read_panel(sample->cpu.host.kernels, matrix, row / PANEL_WIDTH, first, count,
                          panel[0]);

        assert_true(panel[count][0] == 7);
        for (size_t k = 0; k < count; k++)
            assert_true(panel[k][row % PANEL_WIDTH] == (float)weight_at(sample, row, first + k));
    }
}

TEST(panels_read_back_exactly) {
    for_each_sample(check_panels);
}

static void check_embedding(Sample *sample) {
    Backend *backend = &sample->cpu.backend;
    uint32_t token = random_below(&sample->seed, sample->matrix.rows);
    Tensor out = backend->ops->take_rows(&sample->arena, 1, sample->matrix.columns);

    backend->ops->embed(backend, out, sample->matrix, &(Batch){.tokens = &token, .row_count = 1});
    for (size_t k = 0; k < out.columns; k++)
        assert_true(row_at(out, 0)[k] == (float)weight_at(sample, token, k));
}

TEST(embeddings_read_back_exactly) {
    for_each_sample(check_embedding);
}

TEST(packing_adds_under_a_hundredth_to_the_stored_size) {
    for (Encoding encoding = ENCODING_PLAIN; encoding <= ENCODING_INT4_GROUPS; encoding++) {
        if (encoding == ENCODING_BLOCKS) continue; /* They have their own tests. */

        MatrixSpec spec = {.encoding = encoding, .group = 32, .rows = 6144, .columns = 2048};
        Arena count = {0};
        cpu_take_matrix(&count, spec);

        assert_in_range(count.used, matrix_spec_bytes(spec), matrix_spec_bytes(spec) * 101 / 100);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_are_right_and_the_same_for_any_number_of_rows),
        cmocka_unit_test(panels_read_back_exactly),
        cmocka_unit_test(embeddings_read_back_exactly),
        cmocka_unit_test(packing_adds_under_a_hundredth_to_the_stored_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
