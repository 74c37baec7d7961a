/* A mixture of experts in three jobs, however many experts are at work: route the rows, go up
 * through each band's expert, and come down again.
 *
 * On the way down a task owns some columns of the output and takes the bands in order. So a row's
 * experts are always added in the same order, and their outputs need no memory of their own. */
#include "backend/cpu/experts/bands.h"

/* Routing a row is too little work to hand to another thread. */
#define ROUTED_ROWS_PER_TASK 16

/* Enough to even the threads out. Longer tasks read their inputs less often. */
#define TASKS_PER_THREAD 8

typedef struct MixJob {
    const CpuBackend *cpu;
    Tensor out;
    const MixtureRows *rows;
    const Mixture *mixture;
    Bands bands;
    uint32_t part_count; /* The tasks that share one matrix's groups. */
} MixJob;

typedef struct MixScratch {
    RouteScratch route;
    void *gathered;   /* A band's inputs, in the type that its kernel takes. */
    float *products;  /* [EXPERT_BAND_ROWS, GROUP_WIDTH] */
    float *activated; /* The same, for two groups of a gated matrix. */
} MixScratch;

static MixScratch scratch_layout(Arena *arena, const OpBounds *bounds) {
    size_t band_rows = min_u32(EXPERT_BAND_ROWS, bounds->rows);

    MixScratch scratch;
    scratch.route.scores = arena_take(arena, bounds->experts.expert_count, sizeof(float));
    scratch.route.keys = arena_take(arena, bounds->experts.expert_count, sizeof(float));
    scratch.gathered =
        arena_take(arena, band_rows, row_stride(bounds->experts.inputs) * sizeof(float));
    scratch.products = arena_take(arena, band_rows, GROUP_WIDTH * sizeof(float));
    scratch.activated = arena_take(arena, band_rows, GROUP_WIDTH * sizeof(float));
    return scratch;
}

OpScratch experts_scratch(const OpBounds *bounds) {
    if (bounds->experts.expert_count == 0) return (OpScratch){0};

    Arena shared = {0};
    Arena thread = {0};
    bands_layout(&shared, bounds);
    scratch_layout(&thread, bounds);
    return (OpScratch){.shared_bytes = shared.used, .thread_bytes = thread.used};
}

static MixScratch scratch_of(const CpuBackend *cpu, uint32_t thread) {
    Arena arena = thread_arena(cpu, thread);
    return scratch_layout(&arena, &cpu->bounds);
}

static void route_task(const void *context, uint32_t task, uint32_t thread) {
    const MixJob *job = context;
    RouteScratch scratch = scratch_of(job->cpu, thread).route;
    size_t end = min_u32(job->out.rows, (task + 1) * ROUTED_ROWS_PER_TASK);

    for (size_t row = (size_t)task * ROUTED_ROWS_PER_TASK; row < end; row++)
        route_row(job->cpu->host.kernels, job->mixture, row_at(job->rows->logits, row), scratch,
                  job->bands.choices + row * job->mixture->routing.chosen_count);
}

/* Half-open. */
typedef struct GroupRange {
    uint32_t first;
    uint32_t end;
} GroupRange;

/* Gated groups go in pairs, as the way down may round GROUP_WIDTH of their outputs together. */
static GroupRange groups_of_part(const MixJob *job, const Linear *linear, size_t part) {
    size_t count = matrix_group_count(linear->weight);
    size_t unit = linear->weight.gated ? GROUP_PANELS : 1;
    size_t units = divide_up(count, unit);

    return (GroupRange){(uint32_t)min_size(units * part / job->part_count * unit, count),
                        (uint32_t)min_size(units * (part + 1) / job->part_count * unit, count)};
}

static Tile band_tile(const Band *band, const Linear *linear, const void *input,
                      MixScratch scratch) {
    return (Tile){
        .input = input,
        .input_stride = row_stride(linear->weight.columns),
        .rows = band->count,
        .output = scratch.products,
        .output_stride = GROUP_WIDTH,
    };
}

/* g × sigmoid(alpha × g) × (u + 1) is the SwiGLU of alpha × g and (u + 1) / alpha. */
static void clamp_for_swiglu(Clamp clamp, float *restrict gates, float *restrict ups) {
    for (size_t i = 0; i < PANEL_WIDTH; i++) {
        float gate = gates[i] > clamp.limit ? clamp.limit : gates[i];
        float up = ups[i] > clamp.limit ? clamp.limit : ups[i];
        up = up < -clamp.limit ? -clamp.limit : up;

        gates[i] = gate * clamp.alpha;
        ups[i] = (up + 1) / clamp.alpha;
    }
}

/* Leaves each pair of groups' activations as the way down will take them. */
static void activate(const MixJob *job, const Band *band, const Product *down, size_t group,
                     MixScratch scratch) {
    const Kernels *kernels = job->cpu->host.kernels;
    Clamp clamp = job->mixture->clamp;
    uint32_t width = down->matrix->columns;

    size_t column = group / GROUP_PANELS * GROUP_WIDTH;
    size_t lane = group % GROUP_PANELS * PANEL_WIDTH;
    uint32_t count = (uint32_t)min_size(GROUP_WIDTH, width - column);
    uint8_t *activated = (uint8_t *)band->activated + column * dtype_bytes(down->input_dtype);

    for (size_t row = 0; row < band->count; row++) {
        float *gates = scratch.products + row * GROUP_WIDTH;
        float *values = scratch.activated + row * GROUP_WIDTH;

        if (clamp.limit > 0) clamp_for_swiglu(clamp, gates, gates + PANEL_WIDTH);
        kernels->swiglu(values + lane, gates, gates + PANEL_WIDTH);

        if (lane + PANEL_WIDTH >= count)
            product_store_input(down, activated, row_stride(width), row, values, count);
    }
}

static void up_task(const void *context, uint32_t task, uint32_t thread) {
    const MixJob *job = context;
    const Kernels *kernels = job->cpu->host.kernels;
    const Band *band = &job->bands.items[task / job->part_count];
    const Linear *linear = &band->expert->gate_up;

    GroupRange groups = groups_of_part(job, linear, task % job->part_count);
    if (groups.first == groups.end) return;

    MixScratch scratch = scratch_of(job->cpu, thread);
    Tile tile = band_tile(band, linear, scratch.gathered, scratch);

    Product up;
    Product down;
    product_prepare(&up, kernels, &linear->weight);
    product_prepare(&down, kernels, &band->expert->down.weight);

    for (size_t i = 0; i < band->count; i++)
        product_store_input(&up, scratch.gathered, tile.input_stride, i,
                            row_at(job->rows->in, band->visits[i].row), linear->weight.columns);

    for (uint32_t group = groups.first; group < groups.end; group++) {
        product_multiply(&up, group, &tile, true);
        linear_add_bias(linear, group, &tile);
        activate(job, band, &down, group, scratch);
    }
}

static void add_weighed(Tensor out, const Band *band, size_t group, const float *products) {
    size_t column = group * GROUP_WIDTH;
    size_t count = min_size(GROUP_WIDTH, out.columns - column);

    for (size_t row = 0; row < band->count; row++) {
        Visit visit = band->visits[row];
        float *restrict sums = row_at(out, visit.row) + column;

        for (size_t i = 0; i < count; i++)
            sums[i] += visit.weight * products[row * GROUP_WIDTH + i];
    }
}

static void down_task(const void *context, uint32_t task, uint32_t thread) {
    const MixJob *job = context;
    MixScratch scratch = scratch_of(job->cpu, thread);

    for (size_t i = 0; i < job->bands.count; i++) {
        const Band *band = &job->bands.items[i];
        const Linear *linear = &band->expert->down;
        GroupRange groups = groups_of_part(job, linear, task);
        Tile tile = band_tile(band, linear, band->activated, scratch);

        Product down;
        product_prepare(&down, job->cpu->host.kernels, &linear->weight);

        for (uint32_t group = groups.first; group < groups.end; group++) {
            product_multiply(&down, group, &tile, group + 1 < groups.end);
            linear_add_bias(linear, group, &tile);
            add_weighed(job->out, band, group, scratch.products);
        }
    }
}

static void mix_add(Backend *backend, Tensor out, const MixtureRows *rows, const Mixture *mixture) {
    const CpuBackend *cpu = cpu_of(backend);
    ThreadPool *pool = cpu->host.pool;
    ExpertBounds bounds = cpu->bounds.experts;
    Routing routing = mixture->routing;

    CHECK(out.rows > 0 && out.rows == rows->in.rows && out.rows <= cpu->bounds.rows);
    CHECK(out.columns == rows->in.columns && out.columns <= bounds.inputs);
    CHECK(routing.expert_count <= bounds.expert_count);
    CHECK(routing.chosen_count <= bounds.chosen_count);
    CHECK((size_t)out.rows * routing.chosen_count <= rows->activated.rows);

    Arena shared = shared_arena(cpu);
    MixJob job = {cpu, out, rows, mixture, .bands = bands_layout(&shared, &cpu->bounds)};
    uint32_t task_count = cpu->host.thread_count * TASKS_PER_THREAD;

    thread_pool_run(pool, route_task, &job, (uint32_t)divide_up(out.rows, ROUTED_ROWS_PER_TASK));
    bands_sort(&job.bands, rows, mixture);
    if (job.bands.count == 0) return; /* Every choice fell to other ranks. */

    job.part_count = (uint32_t)divide_up(task_count, job.bands.count);
    thread_pool_run(pool, up_task, &job, job.bands.count * job.part_count);

    job.part_count = min_u32(task_count, matrix_group_count(job.bands.items->expert->down.weight));
    thread_pool_run(pool, down_task, &job, job.part_count);
}

const ExpertOps cpu_experts_ops = {.mix_add = mix_add};
