/* The mixture of experts at every level, against the textbook formulas in double precision.
 * Memory starts as NaNs, so anything that reads what it should not shows. */
#include "unit/unit.h"

#include <math.h>

#include "backend/cpu/ops.h"
#include "unit/backend/values.h"

/* Enough rows for several bands, and widths that end inside a panel. */
#define ROWS 150
#define WIDTH 45
#define EXPERT_WIDTH 21
#define SHARED_WIDTH 35
#define EXPERTS 12

typedef struct Case {
    const char *name;
    Routing routing;
    Clamp clamp;
    bool has_shared;
    bool gates_shared;
} Case;

static const Case cases[] = {
    {"softmax", .routing = {EXPERTS, 3, .scale = 1}},
    {"one of one", .routing = {1, 1, .scale = 1}},
    {"all of them", .routing = {EXPERTS, EXPERTS, .scale = 1}},
    {"normalized", .routing = {5, 3, .normalizes = true, .scale = 1}},
    {"clamped", .routing = {EXPERTS, 4, .normalizes = true, .scale = 1}, .clamp = {3, 1.702F}},
    {"gated shared expert", .routing = {EXPERTS, 2, .normalizes = true, .scale = 1},
     .has_shared = true, .gates_shared = true},
    {"sigmoid", .routing = {EXPERTS, 3, .is_sigmoid = true, .scale = 1.5F, 1, 1}},
    {"groups", .routing = {EXPERTS, 4, .is_sigmoid = true, .normalizes = true, .scale = 2.5F, 4, 2},
     .has_shared = true},
};

/* Row-major, as a checkpoint has them. */
typedef struct Stored {
    float gate_up[2 * SHARED_WIDTH * WIDTH];
    float down[WIDTH * SHARED_WIDTH];
} Stored;

typedef struct Rig {
    Arena arena;
    CpuBackend cpu;
    uint64_t seed;

    Mixture mixture;
    MixtureRows rows;
    Expert experts[EXPERTS];
    Stored *stored; /* For each expert, and then the shared one. */
} Rig;

static Tensor random_rows(Rig *rig, uint32_t rows, uint32_t columns) {
    Tensor tensor = rig->cpu.backend.ops->take_rows(&rig->arena, rows, columns);
    for (size_t row = 0; row < rows; row++)
        for (size_t i = 0; i < columns; i++) row_at(tensor, row)[i] = random_narrow(&rig->seed);
    return tensor;
}

static Linear random_linear(Rig *rig, MatrixSpec spec, float *stored) {
    static float narrow[2 * SHARED_WIDTH * WIDTH];
    Backend *backend = &rig->cpu.backend;

    for (size_t i = 0; i < (size_t)spec.rows * spec.columns; i++) {
        stored[i] = random_narrow(&rig->seed);
        store_narrow(spec.dtype, narrow, i, stored[i]);
    }

    Linear linear = {.weight = backend->ops->take_matrix(&rig->arena, spec)};
    backend->ops->write_matrix(backend, linear.weight, 0, spec.rows, spec.dtype, narrow);
    linear.bias = random_rows(rig, 1, spec.rows);
    return linear;
}

/* Experts differ in type, and so do the two halves of one. */
static Expert random_expert(Rig *rig, uint32_t index, uint32_t width) {
    MatrixSpec gate_up = {
        .dtype = (DType)(index % 3), .rows = 2 * width, .columns = WIDTH, .gated = true};
    MatrixSpec down = {.dtype = (DType)(index / 3 % 3), .rows = WIDTH, .columns = width};

    Expert expert;
    expert.gate_up = random_linear(rig, gate_up, rig->stored[index].gate_up);
    expert.down = random_linear(rig, down, rig->stored[index].down);
    return expert;
}

static void take_mixture(Rig *rig, const Case *test) {
    const BackendOps *ops = rig->cpu.backend.ops;
    Routing routing = test->routing;

    rig->stored = arena_take(&rig->arena, EXPERTS + 1, sizeof *rig->stored);
    for (uint32_t i = 0; i < EXPERTS; i++) rig->experts[i] = random_expert(rig, i, EXPERT_WIDTH);

    rig->mixture = (Mixture){.routing = routing,
                             .clamp = test->clamp,
                             .experts = rig->experts,
                             .held_count = routing.expert_count};
    rig->rows.in = random_rows(rig, ROWS, WIDTH);
    rig->rows.logits = random_rows(rig, ROWS, routing.expert_count);
    rig->rows.activated = ops->take_rows(&rig->arena, ROWS * routing.chosen_count, EXPERT_WIDTH);

    if (routing.is_sigmoid) {
        rig->mixture.choice_bias = random_rows(rig, 1, EXPERTS);
        for (size_t i = 0; i < EXPERTS; i++) row_at(rig->mixture.choice_bias, 0)[i] /= 8;
    }
    if (test->has_shared) {
        rig->mixture.shared = random_expert(rig, EXPERTS, SHARED_WIDTH);
        rig->rows.shared_activated = ops->take_rows(&rig->arena, ROWS, SHARED_WIDTH);
    }
    if (test->gates_shared) rig->rows.shared_logit = random_rows(rig, ROWS, 1);
}

static void rig_open(Rig *rig, const Kernels *kernels, uint32_t threads, const Case *test) {
    *rig = (Rig){.arena = test_arena(4 * MIB), .seed = 30};
    memset(rig->arena.base, 0xFF, rig->arena.size);

    OpBounds bounds = {
        .rows = ROWS,
        .linear_inputs = WIDTH,
        .experts = {WIDTH, test->routing.expert_count, test->routing.chosen_count},
    };
    rig->cpu = cpu_backend((Host){thread_pool_layout(&rig->arena, threads), threads, kernels});
    rig->cpu.backend.ops->take_workspace(&rig->cpu.backend, &rig->arena, &bounds);

    Error err;
    assert_ok(thread_pool_start(rig->cpu.host.pool, &err), err);
    take_mixture(rig, test);
}

static void rig_close(Rig *rig) {
    thread_pool_stop(rig->cpu.host.pool);
    arena_release(&rig->arena);
}

static Tensor rows_from(Tensor tensor, uint32_t first, uint32_t count) {
    if (!tensor_exists(tensor)) return tensor;

    tensor.data = row_at(tensor, first);
    tensor.rows = count;
    return tensor;
}

/* Adds the mixture to a copy of its input, `chunk` rows at a time. */
static Tensor mix(Rig *rig, uint32_t chunk) {
    Backend *backend = &rig->cpu.backend;
    Tensor out = backend->ops->take_rows(&rig->arena, ROWS, WIDTH);
    memcpy(out.data, rig->rows.in.data, ROWS * row_stride(WIDTH) * sizeof(float));

    for (uint32_t first = 0; first < ROWS; first += chunk) {
        uint32_t count = min_u32(chunk, ROWS - first);

        MixtureRows rows = rig->rows;
        rows.in = rows_from(rows.in, first, count);
        rows.logits = rows_from(rows.logits, first, count);
        rows.shared_logit = rows_from(rows.shared_logit, first, count);
        backend->ops->experts->mix_add(backend, rows_from(out, first, count), &rows, &rig->mixture);
    }
    return out;
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

/* How many of the keys come before this one. */
static size_t rank_of(const double *keys, size_t count, size_t index) {
    size_t rank = 0;
    for (size_t i = 0; i < count; i++)
        rank += keys[i] > keys[index] || (keys[i] == keys[index] && i < index);
    return rank;
}

static void mask_groups(Routing routing, double *keys) {
    size_t size = routing.expert_count / routing.group_count;
    double strengths[EXPERTS] = {0};

    for (size_t i = 0; i < routing.expert_count; i++)
        if (rank_of(keys + i / size * size, size, i % size) < 2) strengths[i / size] += keys[i];

    for (size_t i = 0; i < routing.expert_count; i++)
        if (rank_of(strengths, routing.group_count, i / size) >= routing.kept_group_count)
            keys[i] = -INFINITY;
}

/* For every expert: 0 unless it is chosen. */
static void textbook_weights(const Mixture *mixture, const float *logits, double *weights) {
    Routing routing = mixture->routing;
    double keys[EXPERTS] = {0};
    double total = 0;
    double chosen_total = 0;

    for (size_t i = 0; i < routing.expert_count; i++) total += exp((double)logits[i]);
    for (size_t i = 0; i < routing.expert_count; i++) {
        weights[i] = routing.is_sigmoid ? sigmoid(logits[i]) : exp((double)logits[i]) / total;
        keys[i] = weights[i] + (routing.is_sigmoid ? row_at(mixture->choice_bias, 0)[i] : 0);
    }
    if (routing.is_sigmoid) mask_groups(routing, keys);

    for (size_t i = 0; i < routing.expert_count; i++) {
        if (rank_of(keys, routing.expert_count, i) >= routing.chosen_count) weights[i] = 0;
        chosen_total += weights[i];
    }
    for (size_t i = 0; i < routing.expert_count; i++)
        weights[i] *= routing.scale / (routing.normalizes ? chosen_total : 1);
}

/* A sum, and the sum of its terms' sizes, which bounds what rounding can do to it. */
typedef struct Sum {
    double value;
    double size;
} Sum;

static void sum_add(Sum *sum, double term) {
    sum->value += term;
    sum->size += fabs(term);
}

static double project(const Expert *expert, const Stored *stored, const float *in, size_t output) {
    double sum = row_at(expert->gate_up.bias, 0)[output];
    for (size_t k = 0; k < WIDTH; k++) sum += (double)in[k] * stored->gate_up[output * WIDTH + k];
    return sum;
}

static double activation(Clamp clamp, double gate, double up) {
    if (clamp.limit == 0) return gate * sigmoid(gate) * up;

    gate = fmin(gate, clamp.limit);
    return gate * sigmoid(clamp.alpha * gate) * (fmax(fmin(up, clamp.limit), -clamp.limit) + 1);
}

static void add_expert(const Rig *rig, size_t index, const float *in, double weight, Sum *sums) {
    const Expert *expert = index == EXPERTS ? &rig->mixture.shared : &rig->experts[index];
    const Stored *stored = &rig->stored[index];
    size_t width = expert->down.weight.columns;

    for (size_t k = 0; k < width; k++) {
        double activated = activation(rig->mixture.clamp, project(expert, stored, in, k),
                                      project(expert, stored, in, width + k));
        for (size_t i = 0; i < WIDTH; i++)
            sum_add(&sums[i], weight * activated * stored->down[i * width + k]);
    }
    for (size_t i = 0; i < WIDTH; i++) sum_add(&sums[i], weight * row_at(expert->down.bias, 0)[i]);
}

static void check_row(const Rig *rig, const Case *test, Tensor out, size_t row) {
    const float *in = row_at(rig->rows.in, row);
    double weights[EXPERTS + 1] = {0};
    textbook_weights(&rig->mixture, row_at(rig->rows.logits, row), weights);
    if (test->has_shared)
        weights[EXPERTS] = test->gates_shared ? sigmoid(*row_at(rig->rows.shared_logit, row)) : 1;

    Sum sums[WIDTH] = {0};
    for (size_t i = 0; i < WIDTH; i++) sum_add(&sums[i], in[i]);
    for (size_t i = 0; i <= EXPERTS; i++)
        if (weights[i] > 0) add_expert(rig, i, in, weights[i], sums);

    /* A kernel that takes BF16 rounds each activation by up to 2^-8. */
    const Kernels *kernels = rig->cpu.host.kernels;
    double tolerance = kernels->multipliers[DTYPE_BF16].input == DTYPE_BF16 ? 0x1p-8 : 1e-5;

    for (size_t i = 0; i < WIDTH; i++)
        assert_that(fabs(row_at(out, row)[i] - sums[i].value) < tolerance * sums[i].size,
                    "%s, %s, row %zu", test->name, kernels->name, row);
}

static void assert_same_bits(Tensor a, Tensor b) {
    for (size_t row = 0; row < a.rows; row++)
        assert_memory_equal(row_at(a, row), row_at(b, row), a.columns * sizeof(float));
}

static void check_case(const Kernels *kernels, const Case *test) {
    Rig rig;
    Rig single;
    rig_open(&rig, kernels, 3, test);
    rig_open(&single, kernels, 1, test);

    Tensor out = mix(&rig, ROWS);
    for (size_t row = 0; row < ROWS; row++) check_row(&rig, test, out, row);

    assert_same_bits(out, mix(&rig, 37));
    assert_same_bits(out, mix(&single, 1));
    rig_close(&rig);
    rig_close(&single);
}

TEST(every_routing_is_right_and_the_same_in_any_batch) {
    for (size_t level = 0; kernels_supported(level); level++)
        for (size_t i = 0; i < COUNT(cases); i++) check_case(kernels_supported(level), &cases[i]);
}

/* The experts that lose are wiped out, so to read one is to crash. */
TEST(ties_go_to_the_first_experts_and_no_others_are_read) {
    for (size_t i = 0; i < COUNT(cases); i++) {
        Rig rig;
        rig_open(&rig, kernels_supported(0), 2, &cases[i]);

        Routing routing = cases[i].routing;
        memset(rig.rows.logits.data, 0, ROWS * row_stride(routing.expert_count) * sizeof(float));
        if (routing.is_sigmoid) memset(rig.mixture.choice_bias.data, 0, EXPERTS * sizeof(float));
        for (size_t expert = routing.chosen_count; expert < EXPERTS; expert++)
            rig.experts[expert].gate_up.weight.data = rig.experts[expert].down.weight.data = NULL;

        Tensor out = mix(&rig, ROWS);
        for (size_t row = 0; row < ROWS; row++) check_row(&rig, &cases[i], out, row);
        rig_close(&rig);
    }
}

TEST(a_row_of_broken_logits_harms_no_other) {
    static const float broken[] = {NAN, INFINITY, -INFINITY};

    for (size_t i = 0; i < COUNT(cases); i++) {
        Rig rig;
        rig_open(&rig, kernels_supported(0), 2, &cases[i]);
        Tensor before = mix(&rig, ROWS);

        for (size_t row = 0; row < COUNT(broken); row++)
            for (size_t expert = 0; expert < rig.rows.logits.columns; expert++)
                row_at(rig.rows.logits, row)[expert] = broken[row];

        uint32_t sound = ROWS - COUNT(broken);
        assert_same_bits(rows_from(before, COUNT(broken), sound),
                         rows_from(mix(&rig, ROWS), COUNT(broken), sound));
        rig_close(&rig);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_routing_is_right_and_the_same_in_any_batch),
        cmocka_unit_test(ties_go_to_the_first_experts_and_no_others_are_read),
        cmocka_unit_test(a_row_of_broken_logits_harms_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
