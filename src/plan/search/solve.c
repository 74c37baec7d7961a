#include "plan/search/solve.h"

/* A shorter context than this is of little use, so it has to be asked for. */
#define CONTEXT_USEFUL 4096

/* Windows and fixed states get this much before the context grows, and on a host no more than the
 * second. */
#define EARLY_SLOT_MIB 1024
#define MODEST_SLOT_MIB 2048
#define SLOT_MIB_MAX (1U << 24)

/* More sequences are of no use without a pool for them, so this much of it comes first. */
#define EARLY_POOL_TOKENS 65536

const Choice smallest_choice = {.context = CONTEXT_USEFUL};

uint32_t solve_largest(Problem *problem, uint32_t *size, uint32_t low, uint32_t high) {
    uint32_t best = 0;

    while (low <= high) {
        *size = low + (high - low) / 2;

        if (place_fits(problem, MARGIN_SAFE)) {
            best = *size;
            low = best + 1;
        } else {
            high = *size - 1;
        }
    }
    return *size = best;
}

/* Most sizes end at their ceiling, so that is tried first. */
static void grow(Problem *problem, uint32_t *size, uint32_t high) {
    uint32_t settled = *size;

    *size = high;
    if (place_fits(problem, MARGIN_SAFE)) return;
    if (!solve_largest(problem, size, settled + 1, high)) *size = settled;
}

static void drop_needless_cpus(Problem *problem) {
    Groups *groups = &problem->groups;
    uint32_t count = groups->count;
    if (groups->gpu_count == 0 || problem->flags.pipeline_parallel) return;

    groups->count = groups->gpu_count;
    if (!place_fits(problem, MARGIN_NONE)) groups->count = count;
}

/* The context comes first, then concurrency, and the pool takes what is left. */
void solve(Problem *problem) {
    Choice *choice = &problem->choice;
    drop_needless_cpus(problem);
    choice->is_modest = !problem->flags.memory && problem->groups.count > problem->groups.gpu_count;

    grow(problem, &choice->slot_mib, EARLY_SLOT_MIB);
    grow(problem, &choice->context, CONTEXT_MAX);

    choice->is_roomy = true;
    choice->is_roomy = place_fits(problem, MARGIN_SAFE);

    grow(problem, &choice->pool_tokens, EARLY_POOL_TOKENS);
    grow(problem, &choice->slot_mib, choice->is_modest ? MODEST_SLOT_MIB : SLOT_MIB_MAX);
    grow(problem, &choice->pool_tokens, KV_TOKENS_MAX);
}

Reach solve_reach(const Problem *problem) {
    Problem trial = *problem;
    EngineSizes *sizes = &trial.flags.sizes;
    sizes->kv_tokens = 0;

    uint32_t longest = 0;
    for (uint32_t i = 0; i < problem->model_count; i++)
        longest = max_u32(longest, problem->subjects[i].shape.context_max);

    uint32_t context = solve_largest(&trial, &sizes->max_model_len, 2, longest);
    if (context == 0) return (Reach){0};

    uint32_t most = KV_TOKENS_MAX / (uint32_t)round_up(context, KV_PAGE_TOKENS);
    most = min_u32(most, sizes->max_num_seqs ? sizes->max_num_seqs : SEQS_MAX);
    if (sizes->max_num_batched_tokens) most = min_u32(most, sizes->max_num_batched_tokens);

    return (Reach){context, solve_largest(&trial, &trial.choice.full_sequences, 1, most)};
}
