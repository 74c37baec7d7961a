/* Linears and attention at every level, against the textbook formulas in double precision.
 * Memory starts as NaNs, so anything that reads what it should not shows. */
#include "unit/unit.h"

#include <math.h>

#include "backend/cpu/ops.h"
#include "base/fp8.h"
#include "unit/backend/values.h"

#define ROWS_MAX 300
#define LONG_CONTEXT 9300 /* Enough for the first of the ways to get a second stretch. */
#define SEQUENCES 3
#define SEQUENCE_ROWS (ROWS_MAX / SEQUENCES)
#define INPUTS_MAX 80
#define DEEP_INPUTS_MAX 800
#define OUTPUTS_MAX 100

typedef struct Rig {
    Arena arena;
    CpuBackend cpu;
    Backend *backend;
    const BackendOps *ops;
    uint64_t seed;
} Rig;

static void rig_open(Rig *rig, const Kernels *kernels, uint32_t threads, uint64_t seed) {
    *rig = (Rig){.arena = test_arena(24 * MIB), .seed = seed};
    memset(rig->arena.base, 0xFF, rig->arena.size);

    rig->cpu = cpu_backend((Host){thread_pool_layout(&rig->arena, threads), threads, kernels});
    rig->backend = &rig->cpu.backend;
    rig->ops = rig->backend->ops;
    rig->ops->take_workspace(rig->backend, &rig->arena,
                             &(OpBounds){.rows = ROWS_MAX,
                                         .spans = SEQUENCES,
                                         .linear_inputs = DEEP_INPUTS_MAX,
                                         .head_dim = 64});

    Error err;
    assert_ok(thread_pool_start(rig->cpu.host.pool, &err), err);
}

static void rig_close(Rig *rig) {
    thread_pool_stop(rig->cpu.host.pool);
    arena_release(&rig->arena);
}

static Tensor random_rows(Rig *rig, uint32_t rows, uint32_t columns) {
    Tensor tensor = rig->ops->take_rows(&rig->arena, rows, columns);
    for (size_t row = 0; row < rows; row++)
        for (size_t i = 0; i < columns; i++) row_at(tensor, row)[i] = random_narrow(&rig->seed);
    return tensor;
}

static Tensor rows_from(Tensor tensor, uint32_t first, uint32_t count) {
    tensor.data = row_at(tensor, first);
    tensor.rows = count;
    return tensor;
}

static void assert_same_bits(Tensor a, Tensor b) {
    for (size_t row = 0; row < a.rows; row++)
        assert_memory_equal(row_at(a, row), row_at(b, row), a.columns * sizeof(float));
}

static double linear_output(const Linear *linear, const void *stored, const float *in, size_t row) {
    size_t inputs = linear->weight.columns;
    double sum = ((const float *)linear->bias.data)[row];

    for (size_t k = 0; k < inputs; k++)
        sum += (double)in[k] * dtype_load(linear->weight.dtype, stored, row * inputs + k);
    return sum;
}

static void check_linear(Rig *rig, DType dtype, bool gated) {
    static float stored[2 * OUTPUTS_MAX * INPUTS_MAX];
    uint32_t rows = 1 + random_below(&rig->seed, 120);
    uint32_t inputs = 1 + random_below(&rig->seed, INPUTS_MAX);
    uint32_t outputs = 1 + random_below(&rig->seed, OUTPUTS_MAX);
    uint32_t stored_rows = gated ? 2 * outputs : outputs;

    for (size_t i = 0; i < COUNT(stored); i++)
        store_narrow(dtype, stored, i, random_narrow(&rig->seed));

    Linear linear = {
        .weight = rig->ops->take_matrix(
            &rig->arena,
            (MatrixSpec){.dtype = dtype, .rows = stored_rows, .columns = inputs, .gated = gated}),
        .bias = random_rows(rig, 1, stored_rows)};
    rig->ops->write_matrix(rig->backend, linear.weight, 0, stored_rows, dtype, stored);

    Tensor in = random_rows(rig, rows, inputs);
    Tensor together = random_rows(rig, rows, outputs);
    Tensor alone = random_rows(rig, rows, outputs);
    rig->ops->linear(rig->backend, together, in, NULL, &linear);

    for (uint32_t row = 0; row < rows; row++) {
        rig->ops->linear(rig->backend, rows_from(alone, row, 1), rows_from(in, row, 1), NULL,
                         &linear);

        for (size_t i = 0; i < outputs; i++) {
            double wanted = linear_output(&linear, stored, row_at(in, row), i);
            if (gated)
                wanted *= linear_output(&linear, stored, row_at(in, row), outputs + i) /
                          (1 + exp(-wanted));
            assert_true(fabs(row_at(together, row)[i] - wanted) < 1e-5 * (4 + fabs(wanted)));
        }
    }
    assert_same_bits(together, alone);
}

TEST(linears_are_right_and_the_same_in_any_batch) {
    for (size_t level = 0; kernels_supported(level); level++) {
        Rig rig;
        rig_open(&rig, kernels_supported(level), 3, 10);

        for (uint32_t i = 0; i < 18; i++) check_linear(&rig, (DType)(i % 3), i % 2);
        rig_close(&rig);
    }
}

static void check_deep_linear(Rig *rig, DType dtype, uint32_t rows, uint32_t inputs) {
    static float stored[GROUP_WIDTH * DEEP_INPUTS_MAX];
    for (size_t i = 0; i < COUNT(stored); i++)
        store_narrow(dtype, stored, i, random_narrow(&rig->seed));

    MatrixSpec spec = {.dtype = dtype, .rows = GROUP_WIDTH, .columns = inputs};
    Linear linear = {.weight = rig->ops->take_matrix(&rig->arena, spec)};
    rig->ops->write_matrix(rig->backend, linear.weight, 0, GROUP_WIDTH, dtype, stored);

    /* Thirds, so that sums are rounded and their order shows. */
    Tensor in = random_rows(rig, rows, inputs);
    for (size_t row = 0; row < rows; row++)
        for (size_t i = 0; i < inputs; i++) row_at(in, row)[i] /= 3;

    Tensor together = random_rows(rig, rows, GROUP_WIDTH);
    Tensor alone = random_rows(rig, rows, GROUP_WIDTH);
    rig->ops->linear(rig->backend, together, in, NULL, &linear);
    rig->ops->linear_add(rig->backend, together, in, &linear);

    for (uint32_t row = 0; row < rows; row++) {
        Tensor out = rows_from(alone, row, 1);
        rig->ops->linear(rig->backend, out, rows_from(in, row, 1), NULL, &linear);
        rig->ops->linear_add(rig->backend, out, rows_from(in, row, 1), &linear);
    }
    assert_same_bits(together, alone);
}

TEST(a_deep_linear_taken_in_pieces_gives_the_same_bits) {
    const uint32_t depths[] = {256, 257, 512, DEEP_INPUTS_MAX - 1};

    for (size_t level = 0; kernels_supported(level); level++) {
        Rig rig;
        rig_open(&rig, kernels_supported(level), 1, 11);

        for (uint32_t i = 0; i < 3 * COUNT(depths); i++)
            check_deep_linear(&rig, (DType)(i % 3), 6 + i, depths[i % COUNT(depths)]);
        rig_close(&rig);
    }
}

static double attention_output(const Attention *attention, Tensor qkv, uint32_t row, size_t head,
                               size_t d) {
    size_t dim = attention->head_dim;
    size_t kv_head = head / (attention->head_count / attention->kv_head_count);
    size_t key_at = (attention->head_count + kv_head) * dim;
    size_t value_at = key_at + attention->kv_head_count * dim;
    double sum = 0;
    double total = 0;

    for (size_t seen = attention->window ? sub_sat(row + 1, attention->window) : 0; seen <= row;
         seen++) {
        double score = 0;
        for (size_t i = 0; i < dim; i++)
            score += (double)row_at(qkv, row)[head * dim + i] * row_at(qkv, seen)[key_at + i];

        double weight = exp(score / sqrt((double)dim));
        sum += weight * row_at(qkv, seen)[value_at + d];
        total += weight;
    }
    return sum / total;
}

/* Runs all of `qkv` as one sequence, in random chunks of up to `chunk_max`, on a fresh cache. */
static Tensor attend(Rig *rig, Attention attention, Tensor qkv, uint32_t chunk_max) {
    static const uint32_t row_spans[ROWS_MAX];
    uint32_t pages[293];
    for (size_t i = 0; i < COUNT(pages); i++) pages[i] = (uint32_t)(100 * i % COUNT(pages));

    size_t page_bytes = attention.kv_head_count * attention_head_page_bytes(&attention);
    attention.cache = rig->ops->take_store(&rig->arena, attention.ring_pages ? 4 : COUNT(pages),
                                           max_u32(attention.ring_pages, 1) * page_bytes);
    Tensor out =
        rig->ops->take_rows(&rig->arena, qkv.rows, attention.head_count * attention.head_dim);

    for (uint32_t first = 0, count = 0; first < qkv.rows; first += count) {
        count = min_u32(1 + random_below(&rig->seed, chunk_max), qkv.rows - first);
        Span span = {0, count, first, pages, 3};
        Batch batch = {.row_spans = row_spans, .row_count = count, .spans = &span, .span_count = 1};

        rig->ops->attend(rig->backend, rows_from(out, first, count), rows_from(qkv, first, count),
                         (Tensor){0}, &attention, &batch);
    }
    return out;
}

static void check_outputs(Rig *rig, const Attention *attention, Tensor qkv, Tensor out,
                          uint32_t step) {
    const Kernels *kernels = rig->cpu.host.kernels;
    size_t dim = attention->head_dim;

    /* A kernel that takes BF16 rounds each weight by up to 2^-8, and values stay under 2. */
    double tolerance = kernels->multipliers[DTYPE_BF16].input == DTYPE_BF16 ? 0x1p-7 : 1e-5;

    for (uint32_t row = 0; row < qkv.rows; row += step) {
        size_t column = random_below(&rig->seed, out.columns);
        double wanted = attention_output(attention, qkv, row, column / dim, column % dim);
        assert_that(fabs(row_at(out, row)[column] - wanted) < tolerance, "%s, row %u",
                    kernels->name, row);
    }
}

static void check_attention(const Kernels *kernels, Attention attention) {
    Rig rig;
    rig_open(&rig, kernels, 3, 20);
    Tensor qkv =
        random_rows(&rig, ROWS_MAX - 1,
                    (attention.head_count + 2 * attention.kv_head_count) * attention.head_dim);

    for (size_t row = 0; row < qkv.rows && attention.cache_is_fp8; row++)
        for (size_t i = 0; i < qkv.columns; i++)
            row_at(qkv, row)[i] = fp8_to_float(fp8_from_float(row_at(qkv, row)[i]));

    Tensor out = attend(&rig, attention, qkv, UINT32_MAX);
    assert_same_bits(out, attend(&rig, attention, qkv, 1));
    assert_same_bits(out, attend(&rig, attention, qkv, 40));

    if (attention.window > 0) {
        attention.ring_pages = attention_ring_pages(attention.window);
        assert_same_bits(out, attend(&rig, attention, qkv, UINT32_MAX));
        assert_same_bits(out, attend(&rig, attention, qkv, 40));
    }

    check_outputs(&rig, &attention, qkv, out, 1);
    rig_close(&rig);
}

TEST(attention_is_right_and_the_same_in_any_chunks) {
    static const Attention cases[] = {
        {.head_count = 4, .kv_head_count = 2, .head_dim = 64},
        {.head_count = 7, .kv_head_count = 1, .head_dim = 10},
        {.head_count = 3, .kv_head_count = 3, .head_dim = 40, .window = 37},
        {.head_count = 2, .kv_head_count = 1, .head_dim = 16, .window = 1},
        {.head_count = 2, .kv_head_count = 2, .head_dim = 8, .window = 33},
        {.head_count = 4, .kv_head_count = 2, .head_dim = 40, .window = 66, .cache_is_fp8 = true},
    };

    for (size_t level = 0; kernels_supported(level); level++)
        for (size_t i = 0; i < COUNT(cases); i++)
            check_attention(kernels_supported(level), cases[i]);
}

/* Chunks of up to 8 tokens are split between threads, and longer ones are not. */
TEST(long_contexts_are_right_and_the_same_split_or_not) {
    static const Attention cases[] = {
        {.head_count = 2, .kv_head_count = 1, .head_dim = 4},
        {.head_count = 2, .kv_head_count = 1, .head_dim = 4, .window = 1100},
    };

    if (IS_EMULATED) skip(); /* It would take a minute, and asks nothing new of the kernels. */

    for (size_t i = 0; i < COUNT(cases); i++) {
        Rig rig;
        rig_open(&rig, kernels_supported(0), 3, 30);
        Tensor qkv = random_rows(&rig, i == 0 ? LONG_CONTEXT : 2500, 16);

        Tensor out = attend(&rig, cases[i], qkv, ROWS_MAX);
        assert_same_bits(out, attend(&rig, cases[i], qkv, 8));
        check_outputs(&rig, &cases[i], qkv, out, 97);
        rig_close(&rig);
    }
}

typedef struct Company {
    Attention attention;
    Tensor qkv; /* SEQUENCE_ROWS for each sequence, as are the angles. */
    Tensor angles;
} Company;

static void copy_rows(Tensor to, uint32_t to_row, Tensor from, uint32_t from_row, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        memcpy(row_at(to, to_row + i), row_at(from, from_row + i), from.columns * sizeof(float));
}

/* A step has a span for each unfinished sequence: half of them single rows, the rest up to
 * `chunk_max`. */
static Batch random_batch(Rig *rig, uint32_t *done, uint32_t chunk_max, Span *spans) {
    static const uint32_t pages[SEQUENCES][4] = {{7, 0, 4, 9}, {2, 11, 5, 1}, {10, 3, 8, 6}};
    static uint32_t row_spans[ROWS_MAX];
    Batch batch = {.row_spans = row_spans, .spans = spans};

    for (uint32_t i = 0; i < SEQUENCES; i++) {
        uint32_t count = random_below(&rig->seed, 2) ? 1 : 1 + random_below(&rig->seed, chunk_max);
        count = min_u32(count, SEQUENCE_ROWS - done[i]);
        if (count == 0) continue;

        spans[batch.span_count] = (Span){batch.row_count, count, done[i], pages[i], i};
        for (uint32_t row = 0; row < count; row++) row_spans[batch.row_count++] = batch.span_count;
        batch.span_count++;
        done[i] += count;
    }
    return batch;
}

static uint32_t company_row(const Span *span) {
    return span->slot * SEQUENCE_ROWS + span->first_position;
}

static Tensor attend_in_company(Rig *rig, const Company *company, uint32_t chunk_max) {
    Attention attention = company->attention;
    size_t page_bytes = attention.kv_head_count * attention_head_page_bytes(&attention);
    attention.cache = rig->ops->take_store(&rig->arena, (uint32_t)4 * SEQUENCES,
                                           max_u32(attention.ring_pages, 1) * page_bytes);

    Tensor qkv = random_rows(rig, ROWS_MAX, company->qkv.columns);
    Tensor angles = random_rows(rig, ROWS_MAX, company->angles.columns);
    Tensor out = random_rows(rig, ROWS_MAX, attention.head_count * attention.head_dim);
    Tensor all = random_rows(rig, ROWS_MAX, out.columns);

    for (uint32_t done[SEQUENCES] = {0};;) {
        Span spans[SEQUENCES];
        Batch batch = random_batch(rig, done, chunk_max, spans);
        if (batch.span_count == 0) return all;

        for (const Span *span = spans; span < spans + batch.span_count; span++) {
            copy_rows(qkv, span->first_row, company->qkv, company_row(span), span->row_count);
            copy_rows(angles, span->first_row, company->angles, company_row(span), span->row_count);
        }

        rig->ops->attend(rig->backend, out, qkv, angles, &attention, &batch);

        for (const Span *span = spans; span < spans + batch.span_count; span++)
            copy_rows(all, company_row(span), out, span->first_row, span->row_count);
    }
}

/* Rotation is in place, so a row that is stored twice shows, as does one that is missed. */
TEST(short_and_long_spans_in_one_step_give_the_same_bits) {
    static const Attention cases[] = {
        {.head_count = 14, .kv_head_count = 2, .head_dim = 8},
        {.head_count = 50, .kv_head_count = 1, .head_dim = 4},
        {.head_count = 6, .kv_head_count = 2, .head_dim = 8, .window = 20},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        Rig rig;
        rig_open(&rig, kernels_supported(0), 3, 40);

        Attention attention = cases[i];
        attention.rotates = true;
        if (attention.window > 0) attention.ring_pages = attention_ring_pages(attention.window);

        uint32_t heads = attention.head_count + 2 * attention.kv_head_count;
        Company company = {.attention = attention};
        company.qkv = random_rows(&rig, ROWS_MAX, heads * attention.head_dim);
        company.angles = random_rows(&rig, ROWS_MAX, attention.head_dim);

        Tensor out = attend_in_company(&rig, &company, 1);
        assert_true(isfinite(row_at(out, ROWS_MAX - 1)[0]));
        assert_same_bits(out, attend_in_company(&rig, &company, 12));
        assert_same_bits(out, attend_in_company(&rig, &company, 70));
        rig_close(&rig);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(linears_are_right_and_the_same_in_any_batch),
        cmocka_unit_test(a_deep_linear_taken_in_pieces_gives_the_same_bits),
        cmocka_unit_test(attention_is_right_and_the_same_in_any_chunks),
        cmocka_unit_test(long_contexts_are_right_and_the_same_split_or_not),
        cmocka_unit_test(short_and_long_spans_in_one_step_give_the_same_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
