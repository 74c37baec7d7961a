#include "plan/search/problem.h"

#include "plan/demand.h"
#include "plan/hardware/crew.h"

/* For a machine that is not here. */
#define USUAL_THREADS 16

typedef struct Concurrency {
    uint32_t seqs;
    uint32_t batched_tokens;
} Concurrency;

static const Concurrency roomy = {ROOMY_SEQS, 512};
static const Concurrency lean = {LEAN_SEQS, 256};

static bool check_split(const PlanFlags *flags, const Shape *shape, Error *err) {
    if (!model_check_ranks(shape, flags->tensor_parallel, err)) return false;

    if (flags->pipeline_parallel > shape->layer_count)
        return fail_as(
            err, ERROR_USAGE,
            "--pipeline-parallel-size is %u, and the model has %u layers; pass %u or less",
            flags->pipeline_parallel, shape->layer_count, shape->layer_count);
    return true;
}

static bool check_quantization(ModelFlags flags, const Subject *subject, Error *err) {
    if (!flags.quantization || !subject->is_foreign) return true;
    return fail_as(err, ERROR_USAGE,
                   "--quantization cannot be sized for a family that snug does not know; leave it "
                   "out, or plan a quantized checkpoint");
}

/* Models on one CPU share a pool, whose blocks hold any layer's part of a page. */
static void choose_kv_blocks(Problem *problem) {
    problem->kv_block_bytes = 0;
    if (problem->model_count == 1 || problem->hardware.device_count > 1 ||
        problem->groups.gpu_count)
        return;

    size_t largest = 0;
    for (uint32_t i = 0; i < problem->model_count; i++) {
        StageSpec whole = problem_whole(problem, i);
        whole.sizes.kv_tokens = whole.sizes.max_model_len =
            KV_PAGE_TOKENS; /* Windows in pages too. */
        largest = max_size(largest, layout_measure_work(&whole).layer_page_bytes_max);
    }
    problem->kv_block_bytes = round_up(largest, ARENA_ALIGN);
}

/* Ranks have the same allowance, so it is for the most that any of them needs. */
static void allow_for_ranks(Problem *problem, size_t table_bytes) {
    const Crew *crew = problem->supply.crew;
    Hardware *hardware = &problem->hardware;
    size_t idle_driver_bytes = 0;
    problem->thread_count = 1;

    for (Device *device = hardware->devices; device < hardware->devices + hardware->device_count;
         device++) {
        if (problem->flags.threads) device->thread_count = problem->flags.threads;
        problem->thread_count = max_u32(problem->thread_count, device->thread_count);
        idle_driver_bytes =
            max_size(idle_driver_bytes, crew->supplies[device->process].idle_driver_bytes);
    }

    problem->process_bytes =
        MPI_BYTES + idle_driver_bytes +
        process_allowance(problem->thread_count, table_bytes, problem->flags.serves_tls);
}

static void allow_for_process(Problem *problem, size_t table_bytes) {
    const PlanFlags *flags = &problem->flags;
    uint32_t threads = flags->on.spec_count > 0 ? USUAL_THREADS : supply_threads(&problem->supply);
    problem->thread_count = flags->threads ? flags->threads : threads;

    problem->process_bytes =
        process_allowance(problem->thread_count, table_bytes, flags->serves_tls);
    if (problem->supply.local) problem->process_bytes += problem->supply.local->idle_driver_bytes;
}

bool problem_arrange(Problem *problem, Error *err) {
    const PlanFlags *flags = &problem->flags;
    if (!hardware_list(&problem->hardware, &flags->on, &problem->supply, flags->memory, err) ||
        !groups_form(&problem->groups, &problem->hardware, flags->tensor_parallel,
                     flags->pipeline_parallel, err))
        return false;

    size_t table_bytes = 0;
    for (uint32_t i = 0; i < problem->model_count; i++) {
        const Subject *subject = &problem->subjects[i];
        if (!check_split(flags, &subject->shape, err) ||
            !check_quantization(problem_flags(problem, i), subject, err))
            return fail_in(err, "%s", subject->name);
        table_bytes += checkpoint_table_bytes(subject->checkpoint);
    }

    if (problem->supply.crew)
        allow_for_ranks(problem, table_bytes);
    else
        allow_for_process(problem, table_bytes);

    choose_kv_blocks(problem);
    return true;
}

size_t problem_sequence_bytes(const Problem *problem, uint32_t model) {
    const Shape *shape = &problem->subjects[model].shape;
    return shape_cache_need(shape, problem_flags(problem, model).cache_is_fp8).sequence_bytes;
}

/* The most tokens that the pool may hold before it is grown for a context that was asked for. */
static uint32_t pool_ceiling(const Problem *problem, uint32_t model) {
    uint32_t given = problem_flags(problem, model).sizes.kv_tokens;
    if (given) return given;

    uint32_t tokens = problem->choice.ceilings[model].pool_tokens;
    return tokens ? tokens : KV_TOKENS_MAX;
}

static uint32_t chosen_seqs(const Problem *problem, uint32_t model, uint32_t seqs) {
    const Choice *choice = &problem->choice;
    uint32_t batched_tokens = problem_flags(problem, model).sizes.max_num_batched_tokens;

    if (batched_tokens) seqs = min_u32(seqs, batched_tokens);
    if (choice->ceilings[model].seqs) seqs = min_u32(seqs, choice->ceilings[model].seqs);
    if (problem_sequence_bytes(problem, model) > 0) seqs = min_u32(seqs, choice->slotted_seqs);
    return max_u32(seqs, choice->full_sequences);
}

/* An embedding ends with its prompt, so nothing is gained by keeping more than one context. */
static size_t chosen_pool(const Problem *problem, const Shape *shape, EngineSizes sizes,
                          uint32_t ceiling) {
    size_t context = round_up(sizes.max_model_len, KV_PAGE_TOKENS);
    size_t usable = shape->embeds ? context : sizes.max_num_seqs * context;
    size_t wanted = min_size(min_u32(problem->choice.pool_tokens, ceiling), usable);

    return max_size(wanted, context * max_u32(problem->choice.full_sequences, 1));
}

EngineSizes problem_sizes(const Problem *problem, uint32_t model) {
    const Shape *shape = &problem->subjects[model].shape;
    Concurrency usual = problem->choice.is_roomy ? roomy : lean;
    uint32_t ceiling = pool_ceiling(problem, model);
    EngineSizes sizes = problem_flags(problem, model).sizes;

    if (!sizes.max_model_len) sizes.max_model_len = min_u32(problem->choice.context, ceiling);
    sizes.max_model_len = min_u32(sizes.max_model_len, shape->context_max);

    if (!sizes.max_num_seqs) sizes.max_num_seqs = chosen_seqs(problem, model, usual.seqs);
    if (!sizes.max_num_batched_tokens)
        sizes.max_num_batched_tokens = max_u32(usual.batched_tokens, 2 * sizes.max_num_seqs);

    size_t pool = sizes.kv_tokens ? sizes.kv_tokens : chosen_pool(problem, shape, sizes, ceiling);
    sizes.kv_tokens = (uint32_t)round_up(pool, KV_PAGE_TOKENS);
    return sizes;
}

static BlockType block_type_named(const char *quantization) {
    if (!quantization) return BLOCK_NONE;
    return strcmp(quantization, "int4") == 0 ? BLOCK_Q4_0 : BLOCK_Q8_0;
}

static size_t token_bytes(const Problem *problem, uint32_t model) {
    return shape_cache_need(&problem->subjects[model].shape,
                            problem_flags(problem, model).cache_is_fp8)
        .token_bytes;
}

/* The books on a page cost memory, so a model gets them only for what it could take and use. */
static EngineSizes with_borrowing(const Problem *problem, uint32_t model) {
    EngineSizes sizes = problem_sizes(problem, model);
    if (problem->kv_block_bytes == 0 || token_bytes(problem, model) == 0) return sizes;

    size_t others = 0;
    for (uint32_t i = 0; i < problem->model_count; i++)
        if (i != model)
            others = add_sat(others,
                             mul_sat(problem_sizes(problem, i).kv_tokens, token_bytes(problem, i)));

    size_t usable = sizes.max_num_seqs * round_up(sizes.max_model_len, KV_PAGE_TOKENS);
    size_t tokens = min_size(others / token_bytes(problem, model),
                             sub_sat(min_size(usable, KV_TOKENS_MAX), sizes.kv_tokens));
    sizes.borrowed_tokens = (uint32_t)round_up(tokens, KV_PAGE_TOKENS);
    return sizes;
}

StageSpec problem_whole(const Problem *problem, uint32_t model) {
    const Subject *subject = &problem->subjects[model];
    const Crew *crew = problem->supply.crew;

    EngineSizes sizes = with_borrowing(problem, model);
    if (crew) sizes.depth_max = problem->groups.count;

    return (StageSpec){
        .checkpoint = subject->checkpoint,
        .shape = &subject->shape,
        .layers = {0, subject->shape.layer_count},
        .sizes = sizes,
        .thread_count = problem->thread_count,
        .kernels = problem->kernels,
        .cache_is_fp8 = problem_flags(problem, model).cache_is_fp8,
        .kv_block_bytes = problem->kv_block_bytes,
        .share_count = problem->groups.size,
        .requantized = block_type_named(problem_flags(problem, model).quantization),
        .link_layout = crew ? crew->link_layout : NULL,
    };
}

StageSpec stage_on(StageSpec whole, const Device *device, LayerRange layers) {
    whole.layers = layers;
    whole.device = device->gpu;
    if (device->thread_count) whole.thread_count = device->thread_count;
    return whole;
}
