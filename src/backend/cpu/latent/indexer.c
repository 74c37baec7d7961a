/* Chooses the positions that each token attends to.
 *
 * Scores are made a page at a time and go straight into a shortlist, so scratch does not grow with
 * the context. The best of all are among the best of each part, however the parts are shared out.
 */
#include "backend/cpu/cache_element.h"
#include "backend/cpu/latent/latent.h"
#include "backend/cpu/latent/shortlist.h"

_Static_assert(BLOCK_TOKENS % KV_PAGE_TOKENS == 0, "a part starts with a page");

typedef struct IndexerScratch {
    void *queries;     /* [head_count, head_dim], as the kernel takes them */
    uint16_t *widened; /* A page of keys, from an FP8 cache. */
    float *products;   /* [head_count, KV_PAGE_TOKENS] */
    Shortlist list;
} IndexerScratch;

static IndexerScratch scratch_layout(Arena *arena, IndexerSizes sizes) {
    size_t query_bytes = row_stride(sizes.head_dim) * sizeof(float);

    IndexerScratch scratch;
    scratch.queries = arena_take(arena, sizes.head_count, query_bytes);
    scratch.widened = arena_take(arena, sizes.head_dim, KV_PAGE_TOKENS * sizeof(uint16_t));
    scratch.products = arena_take(arena, sizes.head_count, KV_PAGE_TOKENS * sizeof(float));
    scratch.list = shortlist_layout(arena, sizes.top_k);
    return scratch;
}

static void parts_layout(Shortlist *parts, Arena *arena, IndexerSizes sizes, uint32_t row_count) {
    for (uint32_t i = 0; i < row_count * PARTS_MAX; i++)
        parts[i] = shortlist_layout(arena, sizes.top_k);
}

OpScratch indexer_scratch(IndexerSizes sizes) {
    Shortlist parts[SPLIT_TASKS_MAX * PARTS_MAX];
    Arena shared = {0};
    Arena thread = {0};

    parts_layout(parts, &shared, sizes, SPLIT_TASKS_MAX);
    scratch_layout(&thread, sizes);
    return (OpScratch){shared.used, thread.used};
}

typedef struct ChooseJob {
    const CpuBackend *cpu;
    IndexerSizes sizes;
    const IndexerInput *in;
    const Indexer *indexer;
    const Batch *batch;
    Tensor chosen;
    Shortlist *parts; /* [rows, PARTS_MAX], when each part is a task. */
} ChooseJob;

static IndexerScratch scratch_of(const ChooseJob *job, uint32_t thread) {
    Arena arena = thread_arena(job->cpu, thread);
    return scratch_layout(&arena, job->sizes);
}

/* 0 for a token that sees them all. */
static uint32_t candidate_count(const ChooseJob *job, uint32_t row) {
    uint32_t context = batch_position(job->batch, row) + 1;
    return context > job->sizes.top_k ? context : 0;
}

/* The model also scales these by constants, which would not change their order. */
static void sum_heads(float *restrict scores, const float *restrict products,
                      const float *restrict head_weights, size_t head_count) {
    for (size_t i = 0; i < KV_PAGE_TOKENS; i++) scores[i] = 0;

    for (size_t head = 0; head < head_count; head++, products += KV_PAGE_TOKENS) {
        for (size_t i = 0; i < KV_PAGE_TOKENS; i++) {
            /* ReLU by the sign bit, since the compiler will not vectorize a comparison here. */
            uint32_t bits = float_bits(products[i]);
            scores[i] += head_weights[head] * float_from_bits(bits & ((bits >> 31) - 1));
        }
    }
}

/* Leaves the best of `positions` in the list. */
static void score_positions(const ChooseJob *job, const IndexerScratch *scratch, uint32_t row,
                            Range positions, Shortlist *list) {
    const Kernels *kernels = job->cpu->host.kernels;
    const Multiplier *multiplier = &kernels->multipliers[DTYPE_BF16];
    Tensor cache = job->indexer->cache;
    uint32_t dim = job->sizes.head_dim;

    Tile tile = {
        .input = scratch->queries,
        .input_stride = row_stride(dim),
        .rows = job->sizes.head_count,
        .panel_stride = panel_bytes(DTYPE_BF16, dim),
        .depth = dim,
        .output = scratch->products,
        .output_stride = KV_PAGE_TOKENS,
    };

    for (size_t head = 0; head < tile.rows; head++)
        store_input(kernels, multiplier->input, scratch->queries, tile.input_stride, head,
                    row_at(job->in->queries, row) + head * dim, dim);

    for (uint32_t at = positions.first; at < positions.end; at += KV_PAGE_TOKENS) {
        uint32_t next = min_u32(at + KV_PAGE_TOKENS, positions.end - 1);
        tile.panels = cache_as_bf16(kernels, job->indexer->cache_is_fp8,
                                    latent_page(cache, job->batch, row, at),
                                    (size_t)dim * KV_PAGE_TOKENS, scratch->widened);
        multiply_group(multiplier, &tile, latent_page(cache, job->batch, row, next));

        float scores[KV_PAGE_TOKENS];
        sum_heads(scores, scratch->products, row_at(job->in->head_weights, row), tile.rows);

        for (uint32_t i = 0; i < min_u32(KV_PAGE_TOKENS, positions.end - at); i++)
            shortlist_offer(list, (Candidate){merit_of(scores[i]), at + i});
    }
    shortlist_trim(list);
}

/* Positions are below 2^24, so floats hold them and they travel as any other activation does. */
static void write_chosen(const ChooseJob *job, uint32_t row, const Shortlist *list) {
    CHECK(list->count == job->chosen.columns);

    float *chosen = row_at(job->chosen, row);
    for (uint32_t i = 0; i < list->count; i++) chosen[i] = (float)list->candidates[i].position;
}

static void whole_task(const void *context, uint32_t row, uint32_t thread) {
    const ChooseJob *job = context;
    Range positions = {0, candidate_count(job, row)};
    if (range_is_empty(positions)) return;

    IndexerScratch scratch = scratch_of(job, thread);
    score_positions(job, &scratch, row, positions, &scratch.list);
    write_chosen(job, row, &scratch.list);
}

static void part_task(const void *context, uint32_t index, uint32_t thread) {
    const ChooseJob *job = context;
    uint32_t row = index / PARTS_MAX;
    Range positions = context_part(candidate_count(job, row), index % PARTS_MAX);
    if (range_is_empty(positions)) return;

    /* On a copy, as neighbouring lists share a cache line. */
    Shortlist list = job->parts[index];
    IndexerScratch scratch = scratch_of(job, thread);
    score_positions(job, &scratch, row, positions, &list);
    job->parts[index] = list;
}

static void merge_task(const void *context, uint32_t row, uint32_t thread) {
    const ChooseJob *job = context;
    if (candidate_count(job, row) == 0) return;

    const Shortlist *parts = job->parts + (size_t)row * PARTS_MAX;
    Shortlist list = scratch_of(job, thread).list;

    for (uint32_t part = 0; part < PARTS_MAX; part++)
        for (uint32_t i = 0; i < parts[part].count; i++)
            shortlist_offer(&list, parts[part].candidates[i]);

    shortlist_trim(&list);
    write_chosen(job, row, &list);
}

void cpu_choose(Backend *backend, Tensor chosen, const IndexerInput *in, const Indexer *indexer,
                const Batch *batch) {
    const CpuBackend *cpu = cpu_of(backend);
    IndexerSizes sizes = cpu->bounds.latent.indexer;
    CHECK(in->head_weights.columns == sizes.head_count && in->keys.columns == sizes.head_dim);
    CHECK(chosen.columns == sizes.top_k);

    indexer_append(cpu, in, indexer, batch);

    Shortlist parts[SPLIT_TASKS_MAX * PARTS_MAX];
    ChooseJob job = {cpu, sizes, in, indexer, batch, chosen, parts};

    if (batch->row_count > SPLIT_TASKS_MAX) {
        thread_pool_run(cpu->host.pool, whole_task, &job, batch->row_count);
        return;
    }

    Arena shared = shared_arena(cpu);
    parts_layout(parts, &shared, sizes, batch->row_count);
    thread_pool_run(cpu->host.pool, part_task, &job, batch->row_count * PARTS_MAX);
    thread_pool_run(cpu->host.pool, merge_task, &job, batch->row_count);
}
