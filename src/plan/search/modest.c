#include "plan/search/modest.h"

/* For the pool, and as much again for recurrent states. */
#define MODEST_BYTES (2 * GIB)

#define POOL_TOKENS_MIN 8192
#define POOL_TOKENS_MAX 32768

/* The layout is asked, since it keeps a window in the pool or in slots, whichever is smaller. */
static size_t cache_bytes(StageSpec whole, uint32_t seqs, uint32_t pool_tokens) {
    whole.share_count = 1;
    whole.sizes.max_num_seqs = seqs;
    whole.sizes.max_model_len = pool_tokens;
    whole.sizes.kv_tokens = pool_tokens;
    return layout_measure_work(&whole).used[REGION_KV_CACHE];
}

static uint32_t modest_pool(const StageSpec *whole, uint32_t seqs) {
    size_t states = cache_bytes(*whole, seqs, 0);
    uint32_t low = POOL_TOKENS_MIN / KV_PAGE_TOKENS;
    uint32_t high = POOL_TOKENS_MAX / KV_PAGE_TOKENS;

    while (low < high) {
        uint32_t pages = high - (high - low) / 2;

        if (cache_bytes(*whole, seqs, pages * KV_PAGE_TOKENS) - states <= MODEST_BYTES)
            low = pages;
        else
            high = pages - 1;
    }
    return low * KV_PAGE_TOKENS;
}

Ceiling modest_ceiling(const Problem *problem, uint32_t model) {
    StageSpec whole = problem_whole(problem, model);
    uint32_t given_seqs = problem_flags(problem, model).sizes.max_num_seqs;

    uint32_t seqs = ROOMY_SEQS;
    while (seqs > 1 && cache_bytes(whole, seqs, 0) > MODEST_BYTES) seqs--;

    return (Ceiling){seqs, modest_pool(&whole, given_seqs ? given_seqs : seqs)};
}
