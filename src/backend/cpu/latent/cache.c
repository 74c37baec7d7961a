/* The two caches, and what happens to a token on its way into them.
 *
 * A page of latents holds one token after another, since sparse attention picks them singly. The
 * indexer reads all of its keys, so a page of those is a group of BF16 panels. */
#include "backend/cpu/cache_element.h"
#include "backend/cpu/latent/latent.h"

uint8_t *latent_page(Tensor cache, const Batch *batch, uint32_t row, uint32_t position) {
    uint32_t page = batch->spans[batch->row_spans[row]].pages[position / KV_PAGE_TOKENS];
    return store_row(&cache, page);
}

static void rotate(float *values, Tensor angles, uint32_t row, bool interleaves) {
    size_t pairs = angles.columns / 2;
    const float *cosines = row_at(angles, row);
    const float *sines = cosines + pairs;

    for (size_t i = 0; i < pairs; i++) {
        float *first = values + (interleaves ? 2 * i : i);
        float *second = first + (interleaves ? 1 : pairs);
        float a = *first;
        float b = *second;

        *first = a * cosines[i] - b * sines[i];
        *second = b * cosines[i] + a * sines[i];
    }
}

typedef struct LatentJob {
    const Kernels *kernels;
    const LatentInput *in;
    const LatentAttention *attention;
    const Batch *batch;
} LatentJob;

static void latent_task(const void *context, uint32_t row, uint32_t thread) {
    (void)thread;
    const LatentJob *job = context;
    const LatentAttention *attention = job->attention;
    LatentSizes sizes = attention->sizes;

    float *queries = row_at(job->in->queries, row);
    for (size_t head = 0; head < sizes.head_count; head++)
        rotate(queries + head * (sizes.key_dim + sizes.rope_dim) + sizes.key_dim, job->in->angles,
               row, attention->interleaves);

    float *latent = row_at(job->in->latents, row);
    job->kernels->rms_norm(latent, latent, attention->latent_norm.weight.data,
                           attention->latent_norm.epsilon, sizes.rank);
    rotate(latent + sizes.rank, job->in->angles, row, attention->interleaves);

    size_t count = sizes.rank + sizes.rope_dim;
    uint16_t codes[LATENT_RANK_MAX + HEAD_DIM_MAX];
    cache_encode(job->kernels, attention->cache_is_fp8, codes, latent, count);

    uint32_t position = batch_position(job->batch, row);
    uint8_t *page = latent_page(attention->cache, job->batch, row, position);
    for (size_t i = 0; i < count; i++)
        cache_put(page, attention->cache_is_fp8, position % KV_PAGE_TOKENS * count + i, codes[i]);
}

void latent_append(const CpuBackend *cpu, const LatentInput *in, const LatentAttention *attention,
                   const Batch *batch) {
    LatentSizes sizes = attention->sizes;
    CHECK(sizes.rank <= LATENT_RANK_MAX && sizes.rope_dim <= HEAD_DIM_MAX);
    CHECK(in->angles.columns == sizes.rope_dim);

    LatentJob job = {cpu->host.kernels, in, attention, batch};
    thread_pool_run(cpu->host.pool, latent_task, &job, batch->row_count);
}

typedef struct IndexerJob {
    const Kernels *kernels;
    const IndexerInput *in;
    const Indexer *indexer;
    const Batch *batch;
} IndexerJob;

static void layer_norm(const IndexerJob *job, float *key, size_t dim) {
    const Norm *norm = &job->indexer->key_norm;
    const float *bias = job->indexer->key_bias.data;

    float sum = 0;
    for (size_t d = 0; d < dim; d++) sum += key[d];
    for (size_t d = 0; d < dim; d++) key[d] -= sum / (float)dim;

    job->kernels->rms_norm(key, key, norm->weight.data, norm->epsilon, dim);
    for (size_t d = 0; d < dim; d++) key[d] += bias[d];
}

static void indexer_task(const void *context, uint32_t row, uint32_t thread) {
    (void)thread;
    const IndexerJob *job = context;
    const IndexerInput *in = job->in;
    size_t dim = in->keys.columns;
    bool is_fp8 = job->indexer->cache_is_fp8;

    for (size_t head = 0; head < in->head_weights.columns; head++)
        rotate(row_at(in->queries, row) + head * dim, in->angles, row, true);

    float *key = row_at(in->keys, row);
    layer_norm(job, key, dim);
    rotate(key, in->angles, row, true);

    uint16_t codes[HEAD_DIM_MAX];
    cache_encode(job->kernels, is_fp8, codes, key, dim);

    uint32_t position = batch_position(job->batch, row);
    uint8_t *page = latent_page(job->indexer->cache, job->batch, row, position);
    size_t token = position % KV_PAGE_TOKENS;
    size_t panel = token / PANEL_WIDTH * PANEL_WIDTH * dim;

    for (size_t d = 0; d < dim; d++)
        cache_put(page, is_fp8, panel + panel_index(DTYPE_BF16, token % PANEL_WIDTH, d), codes[d]);
}

void indexer_append(const CpuBackend *cpu, const IndexerInput *in, const Indexer *indexer,
                    const Batch *batch) {
    uint32_t dim = in->keys.columns;
    CHECK(dim % 2 == 0 && dim <= HEAD_DIM_MAX && in->angles.columns <= dim);

    IndexerJob job = {cpu->host.kernels, in, indexer, batch};
    thread_pool_run(cpu->host.pool, indexer_task, &job, batch->row_count);
}
