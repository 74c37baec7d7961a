#include "engine/sequence.h"

static uint32_t parent_page(const Sequence *sequence, uint32_t index) {
    return index > 0 ? sequence->pages[index - 1] : NO_PAGE;
}

static const uint32_t *page_tokens(const Sequence *sequence, uint32_t index) {
    return sequence->request->tokens + (size_t)index * KV_PAGE_TOKENS;
}

static uint64_t prefix_of(const Sequence *sequence, const Cache *cache, uint32_t page_count) {
    return kv_pool_serial(cache->pool, sequence->pages[page_count - 1]);
}

static void drop_last_page(Sequence *sequence, const Cache *cache) {
    kv_pool_release(cache->pool, sequence->pages[--sequence->page_count]);
}

void sequence_release(Sequence *sequence, const Cache *cache) {
    while (sequence->page_count > 0) drop_last_page(sequence, cache);
    sequence->request = NULL;
}

static void reuse_pages(Sequence *sequence, const Cache *cache) {
    const Request *request = sequence->request;

    /* A row whose logits are needed must be run, even if its keys and values are cached. */
    bool lacks_logprobs = request->next_scored < request->spec.prompt.count;
    uint32_t first_needed = lacks_logprobs ? request->next_scored : request->length;

    for (uint32_t index = 0; index < (first_needed - 1) / KV_PAGE_TOKENS; index++) {
        uint32_t page =
            kv_pool_reuse(cache->pool, parent_page(sequence, index), page_tokens(sequence, index));
        if (page == NO_PAGE) return;
        sequence->pages[sequence->page_count++] = page;
    }
}

static uint32_t fall_back_to_snapshot(Sequence *sequence, const Cache *cache) {
    sequence->parting = sequence->page_count * KV_PAGE_TOKENS;

    for (; sequence->page_count > 0; drop_last_page(sequence, cache)) {
        uint32_t snapshot =
            snapshots_find(cache->snapshots, prefix_of(sequence, cache, sequence->page_count));
        if (snapshot != NO_SNAPSHOT) return snapshot;
    }
    return NO_SNAPSHOT;
}

bool sequence_start(Sequence *sequence, const Cache *cache, Request *request, uint32_t spare_pages,
                    uint32_t *restore) {
    *sequence = (Sequence){.request = request,
                           .pages = sequence->pages,
                           .slot = sequence->slot,
                           .drafter = DRAFTER_AT_START};

    if (!cache->forgets_prefixes) reuse_pages(sequence, cache);
    *restore = cache->snapshots ? fall_back_to_snapshot(sequence, cache) : NO_SNAPSHOT;
    sequence->computed = sequence->page_count * KV_PAGE_TOKENS;

    uint32_t missing = pages_for(request->length) - sequence->page_count;
    if (!kv_pool_secure(cache->pool, missing + spare_pages)) {
        sequence_release(sequence, cache);
        return false;
    }

    for (; missing > 0; missing--)
        sequence->pages[sequence->page_count++] = kv_pool_take(cache->pool);
    if (*restore != NO_SNAPSHOT) snapshots_use(cache->snapshots, *restore);
    return true;
}

static bool is_past_prompt(const Sequence *sequence, uint32_t position) {
    return position >= sequence->request->spec.prompt.count;
}

/* The next position worth a snapshot. In an answer that is every page, as any may be the last. */
static uint32_t next_snapshot_position(const Sequence *sequence) {
    const Request *request = sequence->request;
    uint32_t prompt_end = (request->spec.prompt.count - 1) / KV_PAGE_TOKENS * KV_PAGE_TOKENS;
    uint32_t known_end = request->length / KV_PAGE_TOKENS * KV_PAGE_TOKENS;

    uint32_t next = known_end > sequence->computed ? known_end : UINT32_MAX;
    if (prompt_end > sequence->computed) next = min_u32(next, prompt_end);
    if (sequence->parting > sequence->computed) next = min_u32(next, sequence->parting);
    return next;
}

uint32_t sequence_next_rows(Sequence *sequence, const Cache *cache, uint32_t rows_max) {
    uint32_t rows = min_u32(sequence_tokens_left(sequence) + sequence->drafted, rows_max);
    uint32_t position = next_snapshot_position(sequence);

    sequence->saving = NO_SNAPSHOT;
    if (!cache->snapshots || position > sequence->computed + rows) return rows;

    uint64_t outdated = is_past_prompt(sequence, position) ? sequence->answer_prefix : 0;
    sequence->saving = snapshots_claim(cache->snapshots, outdated);
    return position - sequence->computed;
}

static uint32_t draft_room(const Sequence *sequence, const Cache *cache) {
    const Request *request = sequence->request;
    uint32_t tokens_left = request->spec.prompt.count + request->spec.max_tokens - request->length;
    if (tokens_left == 0 || request_is_masked(request)) return 0;

    /* A window's next page overwrites its oldest, and a snapshot is due at this one's end. */
    uint32_t in_page = (uint32_t)sub_sat(KV_PAGE_TOKENS - 2, sequence->computed % KV_PAGE_TOKENS);
    return cache->has_states ? min_u32(tokens_left - 1, in_page) : tokens_left - 1;
}

void sequence_draft(Sequence *sequence, const Cache *cache, uint32_t count_max) {
    Request *request = sequence->request;
    uint32_t count = draft_write(&sequence->drafter, request->tokens, request->length,
                                 min_u32(count_max, draft_room(sequence, cache)));

    if (pages_for(request->length + count) > sequence->page_count && kv_pool_secure(cache->pool, 1))
        sequence->pages[sequence->page_count++] = kv_pool_take(cache->pool);
    sequence->drafted = min_u32(count, sequence->page_count * KV_PAGE_TOKENS - request->length);
}

void sequence_advance(Sequence *sequence, const Cache *cache, uint32_t rows) {
    uint32_t index = sequence->computed / KV_PAGE_TOKENS;
    sequence->computed += rows;

    for (; index < sequence->computed / KV_PAGE_TOKENS; index++)
        sequence->pages[index] =
            kv_pool_share(cache->pool, sequence->pages[index], parent_page(sequence, index),
                          page_tokens(sequence, index));
    if (sequence->saving == NO_SNAPSHOT) return;

    uint64_t prefix = prefix_of(sequence, cache, index);
    snapshots_name(cache->snapshots, sequence->saving, prefix);
    if (is_past_prompt(sequence, sequence->computed)) sequence->answer_prefix = prefix;
    sequence->saving = NO_SNAPSHOT;
}

uint32_t sequence_settle_draft(Sequence *sequence, const Cache *cache) {
    /* What is left is the right guesses, and a token that the sampler drew after them. */
    uint32_t accepted = sequence->drafted > 0 ? sequence_tokens_left(sequence) - 1 : 0;

    draft_record(&sequence->drafter, sequence->drafted, accepted);
    sequence->drafted = 0;
    sequence_advance(sequence, cache, accepted);
    return accepted;
}
