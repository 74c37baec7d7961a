#include "plan/plan.h"

#include "plan/solve.h"

static bool check_flags(EngineSizes given, const Shape *shape, Error *err) {
    if (given.max_model_len > shape->context_max)
        return fail_as(
            err, ERROR_USAGE,
            "--max-model-len is %u, and the model's own context is %u tokens; pass %u or "
            "less",
            given.max_model_len, shape->context_max, shape->context_max);

    if (given.kv_tokens && given.kv_tokens < given.max_model_len)
        return fail_as(err, ERROR_USAGE,
                       "a pool of --max-total-tokens %u cannot hold one sequence of "
                       "--max-model-len %u; raise the first or lower the second",
                       given.kv_tokens, given.max_model_len);
    return true;
}

static uint32_t find_largest_context(Problem problem) {
    problem.flags.sizes.kv_tokens = 0;
    return solve_largest(&problem, &problem.flags.sizes.max_model_len, 2,
                         problem.stage.shape->context_max);
}

bool plan_make(Plan *plan, const char *model, Checkpoint *checkpoint, const Shape *shape,
               PlanFlags flags, Supply supply, Error *err) {
    Problem problem = {
        .stage = {.checkpoint = checkpoint,
                  .shape = shape,
                  .layers = {0, shape->layer_count},
                  .thread_count = flags.threads ? flags.threads : supply_threads(&supply),
                  .kernels = kernels_choose(err),
                  .cache_is_fp8 = flags.cache_is_fp8},
        .flags = flags,
        .supply_bytes = supply_bytes(&supply),
    };
    if (!problem.stage.kernels || !check_flags(flags.sizes, shape, err)) return false;

    bool flag_binds = flags.memory && flags.memory <= problem.supply_bytes;
    *plan = (Plan){
        .model = model,
        .flags = flags,
        .supply = supply,
        .stage = problem.stage,
        .limit_bytes = flag_binds ? flags.memory : problem.supply_bytes,
        .limit_phrase = flag_binds ? "--memory" : limit_phrase(supply.tightest),
    };

    /* The first layout finds any fault in the tensors, so the solver's cannot fail. */
    plan->stage.sizes = solve_smallest(&problem);
    if (!layout_measure(&plan->stage, &plan->demand, err)) return fail_in(err, "%s", model);

    Solution solution = solve(&problem);
    plan->stage.sizes = solution.sizes;
    plan->demand = solution.demand;
    plan->fits = solution.fits;

    plan->estimated = checkpoint_tensor_count(checkpoint) == 0;
    plan->checkpoint_bytes =
        plan->estimated ? solution.demand.tensor_bytes : checkpoint_bytes(checkpoint);

    plan->largest_context = find_largest_context(problem);
    if (plan->fits)
        plan->largest_context = max_u32(plan->largest_context, solution.sizes.max_model_len);
    else
        remedies_find(plan, &problem);
    return true;
}
