/* The KV cache, and what happens to a token on its way in.
 *
 * Keys and values are BF16 panels, so attention runs on the matrix kernel. For each head and page,
 * the keys are one group (an output for each token), and the values a group for each 32 dimensions
 * (a depth for each token). */
#include <math.h>

#include "backend/cpu/ops.h"

_Static_assert(KV_PAGE_TOKENS == GROUP_WIDTH, "a page of keys is one group of panels");

static size_t key_elements(const Attention *attention) {
    return (size_t)attention->head_dim * KV_PAGE_TOKENS;
}

static size_t value_elements(const Attention *attention) {
    return round_up(attention->head_dim, GROUP_WIDTH) * KV_PAGE_TOKENS;
}

Tensor cpu_take_cache(Arena *arena, const Attention *attention, uint32_t page_count) {
    CHECK(attention->head_dim % 2 == 0 && attention->head_dim <= HEAD_DIM_MAX);

    size_t elements = key_elements(attention) + value_elements(attention);
    void *data = arena_take(arena, (size_t)attention->kv_head_count * page_count,
                            elements * sizeof(uint16_t));
    return (Tensor){
        .data = data, .dtype = DTYPE_BF16, .rows = page_count, .columns = (uint32_t)elements};
}

/* By head and then by page, so that a head's consecutive pages are one run of memory. */
uint16_t *cache_keys(const Attention *attention, uint32_t page, uint32_t kv_head) {
    Tensor cache = attention->cache;
    CHECK(page < cache.rows);
    return (uint16_t *)cache.data + ((size_t)kv_head * cache.rows + page) * cache.columns;
}

uint16_t *cache_values(const Attention *attention, uint32_t page, uint32_t kv_head) {
    return cache_keys(attention, page, kv_head) + key_elements(attention);
}

typedef struct AnglesJob {
    Tensor out;
    Tensor frequencies;
    float scale;
    const Batch *batch;
} AnglesJob;

static void angles_task(const void *context, uint32_t row, uint32_t thread) {
    (void)thread;
    const AnglesJob *job = context;
    const float *frequencies = job->frequencies.data;
    uint32_t half = job->frequencies.columns;

    float position = (float)batch_position(job->batch, row);
    float *out = row_at(job->out, row);

    for (uint32_t i = 0; i < half; i++) {
        out[i] = cosf(position * frequencies[i]) * job->scale;
        out[half + i] = sinf(position * frequencies[i]) * job->scale;
    }
}

void cpu_rope_angles(Backend *backend, Tensor out, Tensor frequencies, float scale,
                     const Batch *batch) {
    AnglesJob job = {out, frequencies, scale, batch};
    thread_pool_run(cpu_of(backend)->host.pool, angles_task, &job, batch->row_count);
}

typedef struct AppendJob {
    const Kernels *kernels;
    Tensor qkv;
    Tensor angles;
    const Attention *attention;
    const Batch *batch;
} AppendJob;

static void rotate(float *restrict first, float *restrict second, const float *restrict angles,
                   size_t half) {
    for (size_t i = 0; i < half; i++) {
        float a = first[i];
        float b = second[i];
        first[i] = a * angles[i] - b * angles[half + i];
        second[i] = b * angles[i] + a * angles[half + i];
    }
}

static void norm_and_rotate(const AppendJob *job, float *head, const Norm *norm, uint32_t row) {
    size_t dim = job->attention->head_dim;

    if (tensor_exists(norm->weight))
        job->kernels->rms_norm(head, head, norm->weight.data, norm->epsilon, dim);
    if (job->attention->rotates) rotate(head, head + dim / 2, row_at(job->angles, row), dim / 2);
}

static void store_key(uint16_t *keys, const uint16_t *key, size_t dim, size_t slot) {
    uint16_t *panel = keys + slot / PANEL_WIDTH * PANEL_WIDTH * dim;

    for (size_t d = 0; d < dim; d += 2)
        memcpy(panel + panel_index(DTYPE_BF16, slot % PANEL_WIDTH, d), key + d, 2 * sizeof *key);
}

/* Values are read two tokens at a time. A sequence that ends on the first of a pair clears the
 * second, as a weight of zero would not cancel a NaN left there by the page's last user. */
static void store_value(uint16_t *values, const uint16_t *value, size_t dim, size_t slot,
                        bool is_last) {
    bool clears_next = is_last && slot % 2 == 0;

    for (size_t d = 0; d < dim; d++) {
        uint16_t *panel = values + d / PANEL_WIDTH * PANEL_WIDTH * KV_PAGE_TOKENS;
        uint16_t *element = panel + panel_index(DTYPE_BF16, d % PANEL_WIDTH, slot);

        element[0] = value[d];
        if (clears_next) element[1] = 0;
    }
}

/* One KV head of one row. Neighbouring rows share cache lines, so they go to the same thread. */
static void append_task(const void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    const AppendJob *job = context;
    const Attention *attention = job->attention;
    uint32_t kv_head = task / job->batch->row_count;
    uint32_t row = task % job->batch->row_count;

    size_t dim = attention->head_dim;
    size_t group = attention->head_count / attention->kv_head_count;
    float *queries = row_at(job->qkv, row) + kv_head * group * dim;
    float *key = row_at(job->qkv, row) + (attention->head_count + kv_head) * dim;
    const float *value = key + attention->kv_head_count * dim;

    for (size_t i = 0; i < group; i++)
        norm_and_rotate(job, queries + i * dim, &attention->query_norm, row);
    norm_and_rotate(job, key, &attention->key_norm, row);

    const Span *span = &job->batch->spans[job->batch->row_spans[row]];
    uint32_t position = batch_position(job->batch, row);
    uint32_t page = span->pages[position / KV_PAGE_TOKENS];
    size_t slot = position % KV_PAGE_TOKENS;
    bool is_last = row + 1 == span->first_row + span->row_count;

    uint16_t narrow[HEAD_DIM_MAX];
    job->kernels->to_bf16(narrow, key, dim);
    store_key(cache_keys(attention, page, kv_head), narrow, dim, slot);

    job->kernels->to_bf16(narrow, value, dim);
    store_value(cache_values(attention, page, kv_head), narrow, dim, slot, is_last);
}

void cache_append(CpuBackend *cpu, Tensor qkv, Tensor angles, const Attention *attention,
                  const Batch *batch) {
    AppendJob job = {cpu->host.kernels, qkv, angles, attention, batch};
    thread_pool_run(cpu->host.pool, append_task, &job, attention->kv_head_count * batch->row_count);
}
