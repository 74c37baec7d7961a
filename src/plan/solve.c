#include "plan/solve.h"

/* A shorter context than this is of little use, so it has to be asked for. */
#define CONTEXT_USEFUL 4096

/* Without --memory, a host is not filled: the pool is what 2 GiB holds, within these bounds. */
#define MODEST_POOL_BYTES (2 * GIB)
#define MODEST_POOL_TOKENS_MIN 8192
#define MODEST_POOL_TOKENS_MAX 32768

/* Measured supply drifts from second to second, so what snug chooses stays a little under it. */
#define DRIFT_SHARE 32
#define DRIFT_BYTES_MAX (512 * MIB)

typedef struct Concurrency {
    uint32_t seqs;
    uint32_t batched_tokens;
} Concurrency;

static const Concurrency roomy = {64, 512};
static const Concurrency lean = {16, 256};

static uint32_t whole_pages(uint32_t tokens) {
    return (uint32_t)round_up(tokens, KV_PAGE_TOKENS);
}

static size_t limit_within(const Problem *problem, size_t supply_bytes) {
    return problem->flags.memory ? min_size(problem->flags.memory, supply_bytes) : supply_bytes;
}

static size_t safe_limit(const Problem *problem) {
    size_t drift = min_size(problem->supply_bytes / DRIFT_SHARE, DRIFT_BYTES_MAX);
    return limit_within(problem, problem->supply_bytes - drift);
}

Demand solve_demand(const Problem *problem, EngineSizes sizes) {
    StageSpec stage = problem->stage;
    stage.sizes = sizes;

    Demand demand;
    Error err;
    CHECK(layout_measure(&stage, &demand, &err));
    return demand;
}

static bool sizes_fit_safely(const Problem *problem, EngineSizes sizes) {
    return solve_demand(problem, sizes).total <= safe_limit(problem);
}

static EngineSizes with_concurrency(EngineSizes sizes, EngineSizes given, Concurrency defaults) {
    uint32_t seqs_that_batch =
        given.max_num_batched_tokens ? given.max_num_batched_tokens : UINT32_MAX;

    sizes.max_num_seqs =
        given.max_num_seqs ? given.max_num_seqs : min_u32(defaults.seqs, seqs_that_batch);
    sizes.max_num_batched_tokens = given.max_num_batched_tokens
                                       ? given.max_num_batched_tokens
                                       : max_u32(defaults.batched_tokens, 2 * sizes.max_num_seqs);
    return sizes;
}

EngineSizes solve_smallest(const Problem *problem) {
    EngineSizes given = problem->flags.sizes;
    EngineSizes sizes = with_concurrency(given, given, lean);

    if (!given.max_model_len) {
        sizes.max_model_len = min_u32(CONTEXT_USEFUL, problem->stage.shape->context_max);
        if (given.kv_tokens) sizes.max_model_len = min_u32(sizes.max_model_len, given.kv_tokens);
    }
    sizes.kv_tokens = whole_pages(given.kv_tokens ? given.kv_tokens : sizes.max_model_len);
    return sizes;
}

bool solve_fits_safely(const Problem *problem) {
    return sizes_fit_safely(problem, solve_smallest(problem));
}

uint32_t solve_largest(Problem *problem, uint32_t *size, uint32_t low, uint32_t high) {
    uint32_t best = 0;

    while (low <= high) {
        *size = low + (high - low) / 2;

        if (solve_fits_safely(problem)) {
            best = *size;
            low = best + 1;
        } else {
            high = *size - 1;
        }
    }
    return *size = best;
}

/* The most tokens that the pool may hold before it is grown for a context that was asked for. */
static uint32_t pool_ceiling(const Problem *problem) {
    if (problem->flags.sizes.kv_tokens) return problem->flags.sizes.kv_tokens;
    if (problem->flags.memory) return KV_TOKENS_MAX;

    size_t tokens =
        MODEST_POOL_BYTES / max_size(shape_cache_need(problem->stage.shape, false).token_bytes, 1);
    tokens = min_size(max_size(tokens, MODEST_POOL_TOKENS_MIN), MODEST_POOL_TOKENS_MAX);
    return (uint32_t)(tokens / KV_PAGE_TOKENS * KV_PAGE_TOKENS);
}

/* The context comes first, then concurrency, and the pool takes what is left. */
static EngineSizes grow(Problem problem, EngineSizes smallest) {
    const EngineSizes given = problem.flags.sizes;
    const uint32_t ceiling = pool_ceiling(&problem);

    /* From here on, each size that is settled is pinned as if it had been given. */
    EngineSizes *pinned = &problem.flags.sizes;

    if (!given.max_model_len) {
        uint32_t longest = min_u32(problem.stage.shape->context_max, ceiling);
        solve_largest(&problem, &pinned->max_model_len, smallest.max_model_len, longest);
        pinned->max_model_len = max_u32(pinned->max_model_len, smallest.max_model_len);
    }

    EngineSizes busier = with_concurrency(solve_smallest(&problem), given, roomy);
    EngineSizes sizes = sizes_fit_safely(&problem, busier) ? busier : solve_smallest(&problem);
    if (given.kv_tokens) return sizes;

    size_t usable = (size_t)sizes.max_num_seqs * sizes.kv_tokens;
    *pinned = sizes;
    solve_largest(&problem, &pinned->kv_tokens, sizes.kv_tokens,
                  (uint32_t)min_size(usable, ceiling));

    sizes.kv_tokens = max_u32(sizes.kv_tokens, whole_pages(pinned->kv_tokens));
    return sizes;
}

Solution solve(const Problem *problem) {
    size_t limit = limit_within(problem, problem->supply_bytes);
    EngineSizes sizes = solve_smallest(problem);
    if (solve_demand(problem, sizes).total <= limit) sizes = grow(*problem, sizes);

    Demand demand = solve_demand(problem, sizes);
    return (Solution){sizes, demand, demand.total <= limit};
}
