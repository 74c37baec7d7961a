/* The gated delta net at every level, against the textbook recurrence in double precision.
 * Memory starts as NaNs, so anything that reads what it should not shows. */
#include "unit/unit.h"

#include <math.h>

#include "backend/cpu/ops.h"

#define SEQUENCES 2
#define TOKENS 75
#define ROWS (SEQUENCES * TOKENS)
#define DIM_MAX 48
#define NORM_EPSILON 1e-5F

/* Sequence s has the rows from s * TOKENS on, in the inputs and in the outputs. */
typedef struct Rig {
    Arena arena;
    CpuBackend cpu;
    uint64_t seed;

    DeltaNet net;
    Tensor qkvz;
    Tensor controls;
} Rig;

static Tensor rows_for(Rig *rig, uint32_t columns) {
    return rig->cpu.backend.ops->take_rows(&rig->arena, ROWS, columns);
}

static Tensor random_vector(Rig *rig, uint32_t count) {
    Tensor vector = rig->cpu.backend.ops->take_vector(&rig->arena, count);
    for (size_t i = 0; i < count; i++) ((float *)vector.data)[i] = random_float(&rig->seed);
    return vector;
}

static Tensor random_rows(Rig *rig, uint32_t columns) {
    Tensor rows = rows_for(rig, columns);
    for (size_t row = 0; row < rows.rows; row++)
        for (size_t i = 0; i < columns; i++) row_at(rows, row)[i] = 2 * random_float(&rig->seed);
    return rows;
}

static void rig_open(Rig *rig, const Kernels *kernels, DeltaNetSizes sizes, uint32_t threads) {
    *rig = (Rig){.arena = test_arena(8 * MIB), .seed = 1, .net.sizes = sizes};
    memset(rig->arena.base, 0xFF, rig->arena.size);

    rig->cpu = cpu_backend((Host){thread_pool_layout(&rig->arena, threads), threads, kernels});
    const BackendOps *ops = rig->cpu.backend.ops;
    ops->take_workspace(&rig->cpu.backend, &rig->arena,
                        &(OpBounds){.rows = ROWS, .spans = SEQUENCES, .delta_net = sizes});

    DeltaNet *net = &rig->net;
    net->taps = random_vector(rig, delta_net_channels(sizes) * sizes.tap_count);
    net->log_rates = random_vector(rig, sizes.value_head_count);
    net->step_biases = random_vector(rig, sizes.value_head_count);
    net->out_norm = (Norm){random_vector(rig, sizes.value_dim), NORM_EPSILON};
    net->state = ops->take_store(&rig->arena, SEQUENCES, delta_net_slot_bytes(sizes));

    rig->qkvz = random_rows(rig, delta_net_channels(sizes) + delta_net_value_width(sizes));
    rig->controls = random_rows(rig, 2 * sizes.value_head_count);

    /* The first head has a long memory, but for one step too large for exp() that wipes it. */
    *(float *)net->log_rates.data = -4;
    row_at(rig->controls, TOKENS - 5)[sizes.value_head_count] = 1e4F;

    Error err;
    assert_ok(thread_pool_start(rig->cpu.host.pool, &err), err);
}

static void rig_close(Rig *rig) {
    thread_pool_stop(rig->cpu.host.pool);
    arena_release(&rig->arena);
}

static void copy_rows(Tensor to, size_t to_row, Tensor from, size_t from_row, size_t count) {
    for (size_t i = 0; i < count; i++)
        memcpy(row_at(to, to_row + i), row_at(from, from_row + i), from.columns * sizeof(float));
}

/* Steps that each take the next `chunk` tokens of every sequence. */
static Tensor run_in_chunks(Rig *rig, uint32_t chunk) {
    Tensor qkvz = rows_for(rig, rig->qkvz.columns);
    Tensor controls = rows_for(rig, rig->controls.columns);
    Tensor out = rows_for(rig, delta_net_value_width(rig->net.sizes));
    Tensor all = rows_for(rig, out.columns);

    for (uint32_t done = 0; done < TOKENS; done += chunk) {
        uint32_t count = min_u32(chunk, TOKENS - done);
        Span spans[SEQUENCES];

        for (uint32_t s = 0; s < SEQUENCES; s++) {
            spans[s] = (Span){s * count, count, done, .slot = SEQUENCES - 1 - s};
            copy_rows(qkvz, spans[s].first_row, rig->qkvz, s * TOKENS + done, count);
            copy_rows(controls, spans[s].first_row, rig->controls, s * TOKENS + done, count);
        }

        Batch batch = {.row_count = SEQUENCES * count, .spans = spans, .span_count = SEQUENCES};
        cpu_delta_net_ops.run(&rig->cpu.backend, out, qkvz, controls, &rig->net, &batch);

        for (uint32_t s = 0; s < SEQUENCES; s++)
            copy_rows(all, s * TOKENS + done, out, spans[s].first_row, count);
    }
    return all;
}

static double element(Tensor vector, size_t index) {
    return ((const float *)vector.data)[index];
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

/* `count` channels of a row after the convolution and SiLU. Returns their squared length. */
static double convolved(const Rig *rig, size_t row, size_t first, size_t count, double *out) {
    size_t taps = rig->net.sizes.tap_count;
    double squares = 0;

    for (size_t i = 0; i < count; i++) {
        double sum = 0;
        for (size_t back = 0; back < taps && back <= row % TOKENS; back++)
            sum += element(rig->net.taps, (first + i) * taps + taps - 1 - back) *
                   bf16_to_float(bf16_from_float(row_at(rig->qkvz, row - back)[first + i]));

        out[i] = sum * sigmoid(sum);
        squares += out[i] * out[i];
    }
    return squares;
}

static void unit_head(const Rig *rig, size_t row, size_t head, double *out) {
    size_t dim = rig->net.sizes.key_dim;
    double length = sqrt(convolved(rig, row, head * dim, dim, out) + 1e-6);
    for (size_t i = 0; i < dim; i++) out[i] /= length;
}

/* One token through one head's matrix, which is [value_dim][key_dim] here. */
static void textbook_step(const Rig *rig, size_t row, size_t head, double matrix[][DIM_MAX],
                          double *read) {
    DeltaNetSizes sizes = rig->net.sizes;
    size_t key_head = head / (sizes.value_head_count / sizes.key_head_count);
    size_t first_value = (size_t)2 * sizes.key_head_count * sizes.key_dim;

    double query[DIM_MAX] = {0};
    double key[DIM_MAX] = {0};
    double value[DIM_MAX] = {0};
    unit_head(rig, row, key_head, query);
    unit_head(rig, row, sizes.key_head_count + key_head, key);
    convolved(rig, row, first_value + head * sizes.value_dim, sizes.value_dim, value);

    const float *controls = row_at(rig->controls, row);
    double step = controls[sizes.value_head_count + head] + element(rig->net.step_biases, head);
    double decay = exp(-exp(element(rig->net.log_rates, head)) * log(1 + exp(step)));

    for (size_t v = 0; v < sizes.value_dim; v++) {
        double recalled = 0;
        for (size_t k = 0; k < sizes.key_dim; k++) {
            matrix[v][k] *= decay;
            recalled += matrix[v][k] * key[k];
        }

        for (size_t k = 0; k < sizes.key_dim; k++) {
            matrix[v][k] += key[k] * sigmoid(controls[head]) * (value[v] - recalled);
            read[v] += matrix[v][k] * query[k] / sqrt(sizes.key_dim);
        }
    }
}

static void check_head(const Rig *rig, Tensor out, size_t sequence, size_t head) {
    size_t dim = rig->net.sizes.value_dim;
    double matrix[DIM_MAX][DIM_MAX] = {0};

    for (size_t row = sequence * TOKENS; row < (sequence + 1) * TOKENS; row++) {
        double read[DIM_MAX] = {0};
        textbook_step(rig, row, head, matrix, read);

        double mean_square = NORM_EPSILON;
        for (size_t i = 0; i < dim; i++) mean_square += read[i] * read[i] / (double)dim;

        for (size_t i = 0; i < dim; i++) {
            size_t column = head * dim + i;
            double gate = row_at(rig->qkvz, row)[delta_net_channels(rig->net.sizes) + column];
            double normed = read[i] / sqrt(mean_square) * element(rig->net.out_norm.weight, i);
            double wanted = normed * gate * sigmoid(gate);

            assert_that(fabs(row_at(out, row)[column] - wanted) < 1e-4,
                        "row %zu, column %zu: %g, not %g", row, column, row_at(out, row)[column],
                        wanted);
        }
    }
}

static void check_sizes(const Kernels *kernels, DeltaNetSizes sizes) {
    Rig rig;
    rig_open(&rig, kernels, sizes, 1);
    Tensor whole = run_in_chunks(&rig, TOKENS);

    for (size_t sequence = 0; sequence < SEQUENCES; sequence++)
        for (size_t head = 0; head < sizes.value_head_count; head++)
            check_head(&rig, whole, sequence, head);

    /* Each run also finds the slots as the one before left them. */
    Rig threaded;
    rig_open(&threaded, kernels, sizes, 3);
    static const uint32_t chunks[] = {1, 2, 33};

    for (size_t i = 0; i < COUNT(chunks); i++) {
        Tensor chunked = run_in_chunks(&threaded, chunks[i]);
        for (size_t row = 0; row < whole.rows; row++)
            assert_memory_equal(row_at(chunked, row), row_at(whole, row),
                                whole.columns * sizeof(float));
    }

    rig_close(&threaded);
    rig_close(&rig);
}

TEST(the_delta_net_is_right_and_the_same_in_any_chunks) {
    static const DeltaNetSizes cases[] = {
        {.key_head_count = 2,
         .value_head_count = 6,
         .key_dim = 32,
         .value_dim = 48,
         .tap_count = 4},
        {.key_head_count = 3, .value_head_count = 3, .key_dim = 37, .value_dim = 5, .tap_count = 1},
        {.key_head_count = 1,
         .value_head_count = 2,
         .key_dim = 7,
         .value_dim = 17,
         .tap_count = 40},
    };

    for (size_t level = 0; kernels_supported(level); level++)
        for (size_t i = 0; i < COUNT(cases); i++) check_sizes(kernels_supported(level), cases[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_delta_net_is_right_and_the_same_in_any_chunks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
