#include "plan/search/solve.h"

#include "plan/search/modest.h"

/* A shorter context than this is of little use, so it has to be asked for. */
#define CONTEXT_USEFUL 4096

/* Where each sequence costs memory, the context stops here until a few of them fit: as many as
 * EARLY_SLOT_BYTES holds, and at least EARLY_SEQS_MIN. */
#define EARLY_CONTEXT 8192
#define EARLY_SLOT_BYTES (512 * MIB)
#define EARLY_SEQS_MIN 4

/* More sequences are of no use without a pool for them, so this much of it comes first. */
#define EARLY_POOL_TOKENS 65536

const Choice smallest_choice = {.context = CONTEXT_USEFUL, .slotted_seqs = 1};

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

/* True if it reaches `high`. Most sizes do, so that is tried first. */
static bool grow(Problem *problem, uint32_t *size, uint32_t high) {
    uint32_t settled = *size;

    *size = high;
    if (place_fits(problem, MARGIN_SAFE)) return true;
    if (!solve_largest(problem, size, settled + 1, high)) *size = settled;
    return false;
}

static uint32_t early_seqs(const Problem *problem) {
    size_t sequence_bytes = 1;
    for (uint32_t i = 0; i < problem->model_count; i++)
        sequence_bytes = add_sat(sequence_bytes, problem_sequence_bytes(problem, i));

    size_t affordable = EARLY_SLOT_BYTES / sequence_bytes;
    return (uint32_t)min_size(max_size(affordable, EARLY_SEQS_MIN), LEAN_SEQS);
}

/* The context comes first, then concurrency, and the pool takes what is left. The context grows
 * only while no earlier wish is unmet, so that more memory never shortens it. */
static void grow_all(Problem *problem) {
    Choice *choice = &problem->choice;

    bool is_modest = !problem->flags.memory && problem->groups.count > problem->groups.gpu_count;
    for (uint32_t i = 0; is_modest && i < problem->model_count; i++)
        choice->ceilings[i] = modest_ceiling(problem, i);

    if (grow(problem, &choice->context, EARLY_CONTEXT) &&
        grow(problem, &choice->slotted_seqs, early_seqs(problem)))
        grow(problem, &choice->context, CONTEXT_MAX);

    choice->is_roomy = true;
    choice->is_roomy = place_fits(problem, MARGIN_SAFE);

    grow(problem, &choice->pool_tokens, EARLY_POOL_TOKENS);
    grow(problem, &choice->slotted_seqs, ROOMY_SEQS);
    grow(problem, &choice->pool_tokens, KV_TOKENS_MAX);
}

/* The CPUs are needless if the GPUs alone reach the context that a modest use of both does. */
static bool gpus_suffice(const Problem *gpus, const Problem *all) {
    for (uint32_t i = 0; i < all->model_count; i++) {
        uint32_t modest = modest_ceiling(all, i).pool_tokens;
        uint32_t wanted = min_u32(problem_sizes(all, i).max_model_len, modest);
        if (problem_sizes(gpus, i).max_model_len < wanted) return false;
    }
    return true;
}

void solve(Problem *problem) {
    Problem gpus = *problem;
    gpus.groups.count = gpus.groups.gpu_count;
    grow_all(problem);

    bool is_mixed = gpus.groups.count > 0 && gpus.groups.count < problem->groups.count;
    if (!is_mixed || problem->flags.pipeline_parallel || !place_fits(&gpus, MARGIN_NONE)) return;

    grow_all(&gpus);
    if (gpus_suffice(&gpus, problem)) *problem = gpus;
}

Reach solve_reach(const Problem *problem) {
    Problem trial = *problem;
    EngineSizes *sizes = &trial.flags.each.sizes;
    flags_release(&trial.flags, SIZE_POOL);

    uint32_t longest = 0;
    for (uint32_t i = 0; i < problem->model_count; i++)
        longest = max_u32(longest, problem->subjects[i].shape.context_max);

    uint32_t context = solve_largest(&trial, &sizes->max_model_len, 2, longest);
    if (context == 0) return (Reach){0};

    uint32_t most = KV_TOKENS_MAX / (uint32_t)round_up(context, KV_PAGE_TOKENS);
    for (uint32_t i = 0; i < problem->model_count; i++) {
        EngineSizes given = problem_flags(problem, i).sizes;
        most = min_u32(most, given.max_num_seqs ? given.max_num_seqs : SEQS_MAX);
        if (given.max_num_batched_tokens) most = min_u32(most, given.max_num_batched_tokens);
    }

    return (Reach){context, solve_largest(&trial, &trial.choice.full_sequences, 1, most)};
}
