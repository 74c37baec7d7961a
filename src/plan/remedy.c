/* Why a plan does not fit, and changes to its flags that do. Each is planned before it is offered.
 */
#include <stdarg.h>
#include <stdio.h>

#include "plan/solve.h"

/* Below this a context is too short to recommend. */
#define CONTEXT_MIN 128

/* Slow, but still several requests at a time. */
#define FEW_SEQS 4
#define FEW_BATCHED_TOKENS 64

#define MEMORY_STEP (16 * MIB)

PRINTF_LIKE(3) static void offer(Plan *plan, const Problem *changed, const char *format, ...) {
    if (!solve_fits_safely(changed)) return;

    CHECK(plan->remedy_count < REMEDIES_MAX);
    Remedy *remedy = &plan->remedies[plan->remedy_count++];
    remedy->flags = changed->flags;

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(remedy->summary, sizeof remedy->summary, format, arguments);
    va_end(arguments);
}

static uint32_t round_for_people(uint32_t tokens) {
    uint32_t step = tokens >= 8192 ? 1024 : CONTEXT_MIN;
    return tokens / step * step;
}

static void offer_smaller_pool(Plan *plan, Problem problem) {
    uint32_t *pool = &problem.flags.sizes.kv_tokens;
    uint32_t context = plan->stage.sizes.max_model_len;
    if (!*pool || !solve_largest(&problem, pool, context, *pool)) return;

    *pool = max_u32(round_for_people(*pool), context);
    offer(plan, &problem, "shrink the KV pool to %s tokens", count_text(*pool).text);
}

static void offer_shorter_context(Plan *plan, Problem problem, const char *further_change) {
    uint32_t *context = &problem.flags.sizes.max_model_len;
    uint32_t too_long = plan->stage.sizes.max_model_len;

    problem.flags.sizes.kv_tokens = 0;
    solve_largest(&problem, context, CONTEXT_MIN, too_long);
    if (*context == 0 || *context == too_long) return;

    *context = round_for_people(*context);
    offer(plan, &problem, "shorten the context to %s tokens%s", count_text(*context).text,
          further_change);
}

static Problem with_few_requests(const Plan *plan, Problem problem) {
    EngineSizes *sizes = &problem.flags.sizes;
    sizes->max_num_seqs = min_u32(plan->stage.sizes.max_num_seqs, FEW_SEQS);
    sizes->max_num_batched_tokens =
        min_u32(plan->stage.sizes.max_num_batched_tokens, FEW_BATCHED_TOKENS);
    return problem;
}

static void offer_less_concurrency(Plan *plan, Problem problem) {
    Problem chosen = problem;
    chosen.flags.sizes.max_num_seqs = 0;
    chosen.flags.sizes.max_num_batched_tokens = 0;

    Problem few = with_few_requests(plan, problem);
    if (solve_fits_safely(&chosen))
        offer(plan, &chosen, "let snug choose the number of sequences and the batch size");
    else
        offer(plan, &few, "run fewer sequences at once, in smaller batches");
}

static void offer_more_memory(Plan *plan, Problem problem) {
    if (!problem.flags.memory) return;

    problem.flags.memory = round_up(plan->demand.total, MEMORY_STEP);
    offer(plan, &problem, "allow %s, which this machine has free",
          size_text(problem.flags.memory).text);
}

static void explain(Plan *plan) {
    const Demand *demand = &plan->demand;
    Buffer reason = buffer_over(plan->reason, sizeof plan->reason);

    buffer_format(&reason, "the plan needs %s, which is %s more than the %s that %s allows",
                  size_text(demand->total).text, size_text(demand->total - plan->limit_bytes).text,
                  size_text(plan->limit_bytes).text, plan->limit_phrase);

    if (demand->bytes[PART_WEIGHTS] > plan->limit_bytes)
        buffer_format(&reason, "; the weights alone are %s",
                      size_text(demand->bytes[PART_WEIGHTS]).text);
    else
        buffer_format(&reason, "; the weights are %s and the KV cache for %s tokens is %s",
                      size_text(demand->bytes[PART_WEIGHTS]).text,
                      count_text(plan->stage.sizes.kv_tokens).text,
                      size_text(demand->bytes[PART_KV_CACHE]).text);

    if (plan->remedy_count == 0)
        buffer_add_string(&reason,
                          ". No flag helps: choose a smaller model, or give snug more memory");
}

void remedies_find(Plan *plan, const Problem *problem) {
    offer_smaller_pool(plan, *problem);
    offer_shorter_context(plan, *problem, "");
    offer_less_concurrency(plan, *problem);

    if (plan->remedy_count == 0)
        offer_shorter_context(plan, with_few_requests(plan, *problem),
                              " and run fewer sequences at once");

    offer_more_memory(plan, *problem);
    explain(plan);
}
