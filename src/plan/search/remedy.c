#include "plan/search/remedy.h"

#include <stdarg.h>
#include <stdio.h>

#include "plan/search/solve.h"

/* Below this a context is too short to recommend. */
#define CONTEXT_MIN 128

/* Slow, but still several requests at a time. */
#define FEW_SEQS 4
#define FEW_BATCHED_TOKENS 64

#define MEMORY_STEP (16 * MIB)

PRINTF_LIKE(3) static bool offer(Plan *plan, Problem *changed, const char *format, ...) {
    Error impossible;
    if (!problem_arrange(changed, &impossible) || !place_fits(changed, MARGIN_SAFE)) return false;

    CHECK(plan->remedy_count < REMEDIES_MAX);
    Remedy *remedy = &plan->remedies[plan->remedy_count++];
    remedy->flags = changed->flags;

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(remedy->summary, sizeof remedy->summary, format, arguments);
    va_end(arguments);
    return true;
}

static uint32_t round_for_people(uint32_t tokens) {
    uint32_t step = tokens >= 8192 ? 1024 : CONTEXT_MIN;
    return tokens / step * step;
}

/* A flag is for all the models, so it can ask no more than the least that any of them has. */
static EngineSizes least_sizes(const Plan *plan) {
    EngineSizes least = plan->models[0].whole.sizes;

    for (uint32_t i = 1; i < plan->model_count; i++) {
        EngineSizes sizes = plan->models[i].whole.sizes;
        least.max_model_len = min_u32(least.max_model_len, sizes.max_model_len);
        least.max_num_seqs = min_u32(least.max_num_seqs, sizes.max_num_seqs);
    }
    return least;
}

static void offer_smaller_pool(Plan *plan, Problem problem) {
    uint32_t *pool = &problem.flags.each.sizes.kv_tokens;
    uint32_t context = least_sizes(plan).max_model_len;

    if (!*pool && flags_give(&problem.flags, SIZE_POOL)) {
        flags_release(&problem.flags, SIZE_POOL);
        offer(plan, &problem, "let snug choose each model's share of the KV pool");
        return;
    }

    for (uint32_t i = 0; i < plan->model_count; i++)
        context = max_u32(context, problem_flags(&problem, i).sizes.max_model_len);
    if (!*pool || !solve_largest(&problem, pool, context, *pool)) return;

    *pool = max_u32(round_for_people(*pool), context);
    offer(plan, &problem, "shrink the KV pool to %s tokens", count_text(*pool).text);
}

static void offer_shorter_context(Plan *plan, Problem problem, const char *further_change) {
    uint32_t *context = &problem.flags.each.sizes.max_model_len;
    uint32_t too_long = least_sizes(plan).max_model_len;

    bool drops_pool = flags_give(&problem.flags, SIZE_POOL);
    flags_release(&problem.flags, SIZE_POOL);
    solve_largest(&problem, context, CONTEXT_MIN, too_long);
    if (*context == 0 || *context == too_long) return;

    *context = round_for_people(*context);
    offer(plan, &problem, "shorten the context%s to %s tokens%s", drops_pool ? " and the pool" : "",
          count_text(*context).text, further_change);
}

static Problem with_few_requests(const Plan *plan, Problem problem) {
    EngineSizes *sizes = &problem.flags.each.sizes;
    sizes->max_num_seqs = min_u32(least_sizes(plan).max_num_seqs, FEW_SEQS);
    sizes->max_num_batched_tokens =
        min_u32(least_sizes(plan).max_num_batched_tokens, FEW_BATCHED_TOKENS);
    return problem;
}

static void offer_less_concurrency(Plan *plan, Problem problem) {
    Problem few = with_few_requests(plan, problem);
    flags_release(&problem.flags, SIZE_SEQS);
    flags_release(&problem.flags, SIZE_BATCHED_TOKENS);

    if (!offer(plan, &problem, "let snug choose the number of sequences and the batch size"))
        offer(plan, &few, "run fewer sequences at once, in smaller batches");
}

static void offer_fp8_cache(Plan *plan, Problem problem) {
    problem.flags.each.cache_is_fp8 = true;
    offer(plan, &problem, "keep the KV cache in 8 bits");
}

static void offer_quantization(Plan *plan, Problem problem) {
    static const char *const widths[] = {"int8", "int4"};

    for (size_t i = 0; i < COUNT(widths); i++) {
        problem.flags.each.quantization = widths[i];
        if (offer(plan, &problem, "quantize the weights to %s", widths[i])) return;
    }
}

/* The GPUs of the first machine that has any. */
static uint32_t gpus_in_a_machine(const Problem *problem) {
    const Hardware *hardware = &problem->hardware;
    uint32_t machine = hardware->devices[group_device(&problem->groups, 0, 0)].machine;

    uint32_t count = 0;
    for (uint32_t i = 0; i < hardware->device_count; i++)
        count += hardware->devices[i].machine == machine && device_is_gpu(&hardware->devices[i]);
    return count;
}

/* Tensor parallelism cuts finer than a layer. Only its widest form inside a machine is tried. */
static void offer_another_split(Plan *plan, Problem problem) {
    PlanFlags *flags = &problem.flags;
    uint32_t ranks = gpus_in_a_machine(&problem);
    Error uneven;

    flags->tensor_parallel = 0;
    flags->pipeline_parallel = 0;
    if (offer(plan, &problem, "let snug split the layers over the devices, as a pipeline")) return;

    for (flags->tensor_parallel = ranks; flags->tensor_parallel > 1; flags->tensor_parallel--) {
        if (!problem_arrange(&problem, &uneven)) continue;

        offer(plan, &problem, "share each layer between %u devices", flags->tensor_parallel);
        return;
    }
}

/* The ranks are given, so only the two ends of the range are tried. */
static void offer_other_groups(Plan *plan, Problem problem) {
    PlanFlags *flags = &problem.flags;
    uint32_t ranks = problem.hardware.rank_count;

    flags->tensor_parallel = 0;
    flags->pipeline_parallel = ranks;
    if (offer(plan, &problem, "give each rank layers of its own, as a pipeline")) return;

    flags->tensor_parallel = ranks;
    flags->pipeline_parallel = 0;
    offer(plan, &problem, "share each layer between all %u ranks", ranks);
}

/* Says at once when trying each count in turn would be in vain. */
static bool fits_with_most_devices(Problem problem) {
    const Machines given = problem.flags.on;
    Error too_many;

    for (uint32_t count = DEVICES_MAX; count > 0; count--) {
        problem.flags.on = given;
        if (machines_grow(&problem.flags.on, count) && problem_arrange(&problem, &too_many))
            return place_fits(&problem, MARGIN_SAFE);
    }
    return false;
}

static void offer_more_devices(Plan *plan, Problem problem, const char *further_change) {
    const Machines given = problem.flags.on;
    Error too_many;

    /* A pipeline of a fixed length would leave them idle. */
    bool drops_pipeline = problem.flags.pipeline_parallel > 0;
    problem.flags.pipeline_parallel = 0;
    if (given.spec_count == 0 || !problem_arrange(&problem, &too_many) ||
        place_fits(&problem, MARGIN_SAFE) || !fits_with_most_devices(problem))
        return;

    for (uint32_t count = 1; count < DEVICES_MAX; count++) {
        problem.flags.on = given;
        const Product *added = machines_grow(&problem.flags.on, count);

        if (added && offer(plan, &problem, "add %u more %s%s%s", count, added->name,
                           drops_pipeline ? ", and let the pipeline grow" : "", further_change))
            return;
    }
}

/* Ranks have even parts of it. */
static size_t whole_memory(const PlannedDevice *on) {
    return mul_sat(on->demand.total, max_u32(on->device.neighbours, 1));
}

static void offer_more_memory(Plan *plan, Problem problem) {
    if (!problem.flags.memory) return;

    for (const PlannedDevice *on = plan->devices; on < plan->devices + plan->device_count; on++)
        if (on->demand.total > on->device.limit_bytes)
            problem.flags.memory =
                max_size(problem.flags.memory, round_up(whole_memory(on), MEMORY_STEP));

    offer(plan, &problem, "allow %s, which %s free", size_text(problem.flags.memory).text,
          problem.flags.on.spec_count > 0 ? "the devices have" : "this machine has");
}

/* For flags that are too much in several ways at once. */
static void offer_fresh_start(Plan *plan, Problem problem) {
    for (ModelSize size = 0; size < SIZE_COUNT; size++) flags_release(&problem.flags, size);
    if (offer(plan, &problem, "let snug choose the context, the pool and the sequences")) return;

    PlanFlags *flags = &problem.flags;
    flags->memory = 0;
    if (problem.hardware.rank_count > 0) {
        offer(plan, &problem, "let snug choose the sizes and how much memory to use");
        return;
    }

    flags->tensor_parallel = 0;
    flags->pipeline_parallel = 0;
    if (!offer(plan, &problem, "let snug choose the sizes, the split and how much memory to use"))
        offer_more_devices(plan, problem, ", and let snug choose the sizes, split and memory");
}

void remedies_find(Plan *plan, const Problem *problem) {
    offer_smaller_pool(plan, *problem);
    offer_shorter_context(plan, *problem, "");
    offer_less_concurrency(plan, *problem);
    offer_fp8_cache(plan, *problem);

    if (plan->remedy_count == 0)
        offer_shorter_context(plan, with_few_requests(plan, *problem),
                              " and run fewer sequences at once");

    offer_quantization(plan, *problem);
    if (problem->hardware.rank_count > 0)
        offer_other_groups(plan, *problem);
    else
        offer_another_split(plan, *problem);
    offer_more_devices(plan, *problem, "");
    offer_more_memory(plan, *problem);

    if (plan->remedy_count == 0) offer_fresh_start(plan, *problem);
}
