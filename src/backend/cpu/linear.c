/* Linear layers, with the norm before them and the bias, gate or residual after them fused in. */
#include "backend/cpu/ops.h"

/* A task is one group of panels times a band of rows. Bands keep tasks short enough to share. */
#define BAND_ROWS 96

/* A band goes through this many groups before the next band does, so that its inputs stay in the
 * core's own cache, and the groups' weights in the shared one. */
#define SWEEP_GROUPS 32

/* Preparing a row is too little work to hand to another thread. */
#define PREPARED_ROWS_PER_TASK 8

typedef struct LinearJob {
    const CpuBackend *cpu;
    Product product;
    Tensor out;
    Tensor in;
    const Norm *norm;
    const Linear *linear;
    bool accumulates;
    uint32_t band_count;
} LinearJob;

typedef struct LinearScratch {
    float *normed; /* One row. */
    float *gates;  /* [BAND_ROWS, GROUP_WIDTH] */
} LinearScratch;

static LinearScratch scratch_layout(Arena *arena, const OpBounds *bounds) {
    LinearScratch scratch;
    scratch.normed = arena_take(arena, bounds->linear_inputs, sizeof(float));
    scratch.gates = arena_take(arena, BAND_ROWS, GROUP_WIDTH * sizeof(float));
    return scratch;
}

size_t linear_thread_bytes(const OpBounds *bounds) {
    Arena count = {0};
    scratch_layout(&count, bounds);
    return count.used;
}

static LinearScratch scratch_of(const CpuBackend *cpu, uint32_t thread) {
    Arena arena = thread_arena(cpu, thread);
    return scratch_layout(&arena, &cpu->bounds);
}

/* `values` may be `padded`. */
static const float *pad_input(const LinearJob *job, const float *values, float *padded) {
    size_t first = job->linear->input_offset;
    size_t end = first + job->in.columns;

    memmove(padded + first, values, job->in.columns * sizeof *padded);
    memset(padded, 0, first * sizeof *padded);
    memset(padded + end, 0, (job->linear->weight.columns - end) * sizeof *padded);
    return padded;
}

static void prepare_task(const void *context, uint32_t task, uint32_t thread) {
    const LinearJob *job = context;
    const Kernels *kernels = job->cpu->host.kernels;
    float *normed = scratch_of(job->cpu, thread).normed;
    uint32_t columns = job->linear->weight.columns;
    uint32_t end = min_u32(job->in.rows, (task + 1) * PREPARED_ROWS_PER_TASK);

    for (uint32_t row = task * PREPARED_ROWS_PER_TASK; row < end; row++) {
        const float *values = row_at(job->in, row);

        if (job->norm) {
            kernels->rms_norm(normed, values, job->norm->weight.data, job->norm->epsilon,
                              job->in.columns);
            values = normed;
        }
        if (job->in.columns < columns) values = pad_input(job, values, normed);

        product_store_input(&job->product, job->cpu->linear_input, row_stride(columns), row, values,
                            columns);
    }
}

/* Adds `count` biases to the tile's columns from `column` on. */
static void add_bias(const Tile *tile, size_t column, const float *bias, size_t count) {
    for (size_t row = 0; row < tile->rows; row++) {
        float *out = tile->output + row * tile->output_stride + column;
        for (size_t i = 0; i < count; i++) out[i] += bias[i];
    }
}

void linear_add_bias(const Linear *linear, uint32_t group, const Tile *tile) {
    if (!tensor_exists(linear->bias)) return;

    const float *bias = linear->bias.data;
    size_t outputs = linear->weight.rows / (linear->weight.gated ? 2 : 1);

    if (linear->weight.gated) {
        size_t first = (size_t)group * PANEL_WIDTH;
        size_t count = min_size(PANEL_WIDTH, outputs - first);
        add_bias(tile, 0, bias + first, count);
        add_bias(tile, PANEL_WIDTH, bias + outputs + first, count);
    } else {
        size_t first = (size_t)group * GROUP_WIDTH;
        add_bias(tile, 0, bias + first, min_size(GROUP_WIDTH, outputs - first));
    }
}

typedef struct Share {
    uint32_t group;
    uint32_t band;
} Share;

static Share find_share(const LinearJob *job, uint32_t task) {
    if (job->band_count == 1) return (Share){task, 0};

    uint32_t first = task / (SWEEP_GROUPS * job->band_count) * SWEEP_GROUPS;
    uint32_t groups = min_u32(SWEEP_GROUPS, matrix_group_count(job->linear->weight) - first);
    uint32_t index = task - first * job->band_count;
    return (Share){first + index % groups, index / groups};
}

static void multiply_task(const void *context, uint32_t task, uint32_t thread) {
    const LinearJob *job = context;
    Tensor weight = job->linear->weight;

    Share share = find_share(job, task);
    size_t group = share.group;
    uint32_t first_row = share.band * BAND_ROWS;

    size_t input_stride = row_stride(weight.columns);
    size_t input_offset = first_row * input_stride * dtype_bytes(job->product.input_dtype);

    Tile tile = {
        .input = (const uint8_t *)job->cpu->linear_input + input_offset,
        .input_stride = input_stride,
        .rows = min_u32(BAND_ROWS, job->in.rows - first_row),
        .output = weight.gated ? scratch_of(job->cpu, thread).gates
                               : row_at(job->out, first_row) + group * GROUP_WIDTH,
        .output_stride = weight.gated ? GROUP_WIDTH : row_stride(job->out.columns),
        .accumulates = job->accumulates,
    };

    product_multiply(&job->product, (uint32_t)group, &tile, true);
    linear_add_bias(job->linear, (uint32_t)group, &tile);
    if (!weight.gated) return;

    for (size_t row = 0; row < tile.rows; row++) {
        const float *gates = tile.output + row * GROUP_WIDTH;
        float *out = row_at(job->out, first_row + row) + group * PANEL_WIDTH;
        job->cpu->host.kernels->swiglu(out, gates, gates + PANEL_WIDTH);
    }
}

static void run_linear(LinearJob job) {
    const CpuBackend *cpu = job.cpu;
    Tensor weight = job.linear->weight;

    CHECK(job.in.rows == job.out.rows && job.in.rows <= cpu->bounds.rows);
    CHECK(job.linear->input_offset + job.in.columns <= weight.columns);
    CHECK(weight.columns <= cpu->bounds.linear_inputs);
    CHECK(job.out.columns == (weight.gated ? weight.rows / 2 : weight.rows));
    CHECK(!(weight.gated && job.accumulates));

    product_prepare(&job.product, cpu->host.kernels, &job.linear->weight);
    job.band_count = (uint32_t)divide_up(job.in.rows, BAND_ROWS);

    thread_pool_run(cpu->host.pool, prepare_task, &job,
                    (uint32_t)divide_up(job.in.rows, PREPARED_ROWS_PER_TASK));
    thread_pool_run_even(cpu->host.pool, multiply_task, &job,
                         matrix_group_count(weight) * job.band_count);
}

void cpu_linear(Backend *backend, Tensor out, Tensor in, const Norm *norm, const Linear *linear) {
    run_linear(
        (LinearJob){.cpu = cpu_of(backend), .out = out, .in = in, .norm = norm, .linear = linear});
}

void cpu_linear_add(Backend *backend, Tensor out, Tensor in, const Linear *linear) {
    run_linear((LinearJob){
        .cpu = cpu_of(backend), .out = out, .in = in, .linear = linear, .accumulates = true});
}
