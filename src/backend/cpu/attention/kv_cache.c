/* The KV cache, and what happens to a token on its way in.
 *
 * Keys and values lie as BF16 panels do, so attention runs on the matrix kernel. For each head and
 * page, the keys are one group (an output for each token), and the values a group for each 32
 * dimensions (a depth for each token). */
#include <math.h>

#include "backend/cpu/cache_element.h"
#include "backend/cpu/ops.h"

_Static_assert(KV_PAGE_TOKENS == GROUP_WIDTH, "a page of keys is one group of panels");

/* By head and then by page, so that a head's consecutive pages are one run of memory.
 * In blocks, a page's heads lie together instead. */
uint8_t *cache_keys(const Attention *attention, const Span *span, uint32_t position,
                    uint32_t kv_head) {
    Tensor cache = attention->cache;
    uint8_t *pages = cache.data;
    size_t page_count = attention->ring_pages;
    size_t page = position / KV_PAGE_TOKENS;

    if (cache.blocks)
        return store_row(&cache, span->pages[page]) +
               kv_head * attention_head_page_bytes(attention);

    if (attention->ring_pages > 0) {
        CHECK(span->slot < cache.rows);
        pages += span->slot * cache.stride;
        page %= page_count;
    } else {
        page_count = cache.rows;
        page = span->pages[page];
        CHECK(page < page_count);
    }
    return pages + (kv_head * page_count + page) * attention_head_page_bytes(attention);
}

size_t cache_values_offset(const Attention *attention) {
    return cache_element_bytes(attention->cache_is_fp8) * attention->head_dim * KV_PAGE_TOKENS;
}

Span span_in_round(const Attention *attention, const Span *span, uint32_t round) {
    Span part = *span;
    if (attention->ring_pages == 0) {
        if (round > 0) part.row_count = 0;
        return part;
    }

    uint32_t page_start = (span->first_position / KV_PAGE_TOKENS + round) * KV_PAGE_TOKENS;
    uint32_t end = min_u32(span->first_position + span->row_count, page_start + KV_PAGE_TOKENS);

    part.first_position = max_u32(span->first_position, page_start);
    part.first_row += part.first_position - span->first_position;
    part.row_count = (uint32_t)sub_sat(end, part.first_position);
    return part;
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

static void rotate(float *restrict first, float *restrict second, const float *restrict angles,
                   size_t half) {
    for (size_t i = 0; i < half; i++) {
        float a = first[i];
        float b = second[i];
        first[i] = a * angles[i] - b * angles[half + i];
        second[i] = b * angles[i] + a * angles[half + i];
    }
}

static void norm_and_rotate(const Appending *appending, float *head, const Norm *norm,
                            uint32_t row) {
    size_t dim = appending->attention->head_dim;
    size_t half = appending->angles.columns / 2;

    if (tensor_exists(norm->weight))
        appending->kernels->rms_norm(head, head, norm->weight.data, norm->epsilon, dim);
    if (appending->attention->rotates)
        rotate(head, head + half, row_at(appending->angles, row), half);
}

static void store_key(void *keys, bool is_fp8, const uint16_t *key, size_t dim, size_t token) {
    size_t panel = token / PANEL_WIDTH * PANEL_WIDTH * dim;

    for (size_t d = 0; d < dim; d += 2) {
        size_t index = panel + panel_index(DTYPE_BF16, token % PANEL_WIDTH, d);
        cache_put_pair(keys, is_fp8, index, key + d);
    }
}

/* Values are read two tokens at a time. A sequence that ends on the first of a pair clears the
 * second, as a weight of zero would not cancel a NaN left there by the page's last user. */
static void store_value(void *values, bool is_fp8, const uint16_t *value, size_t dim, size_t token,
                        bool is_last) {
    bool clears_next = is_last && token % 2 == 0;

    for (size_t first = 0; first < dim; first += PANEL_WIDTH) {
        size_t start = first * KV_PAGE_TOKENS + panel_index(DTYPE_BF16, 0, token);
        size_t count = min_size(PANEL_WIDTH, dim - first);

        for (size_t i = 0; i < count; i++) {
            cache_put(values, is_fp8, start + 2 * i, value[first + i]);
            if (clears_next) cache_put(values, is_fp8, start + 2 * i + 1, 0);
        }
    }
}

static void append_row(const Appending *appending, const Span *span, uint32_t kv_head,
                       uint32_t index) {
    const Attention *attention = appending->attention;
    uint32_t row = span->first_row + index;
    bool is_last = index + 1 == span->row_count;

    size_t dim = attention->head_dim;
    size_t query_stride = attention->gates_heads ? 2 * dim : dim;
    size_t group = attention->head_count / attention->kv_head_count;
    float *queries = row_at(appending->qkv, row) + kv_head * group * query_stride;
    float *key = row_at(appending->qkv, row) + attention->head_count * query_stride + kv_head * dim;
    const float *value = key + attention->kv_head_count * dim;

    size_t ahead = is_last ? 0 : row_stride(appending->qkv.columns);
    fetch_floats(queries + ahead, group * query_stride);
    fetch_floats(key + ahead, dim);
    fetch_floats(value + ahead, dim);

    for (size_t i = 0; i < group; i++)
        norm_and_rotate(appending, queries + i * query_stride, &attention->query_norm, row);
    norm_and_rotate(appending, key, &attention->key_norm, row);

    uint32_t position = span->first_position + index;
    size_t token = position % KV_PAGE_TOKENS;
    bool is_fp8 = attention->cache_is_fp8;

    uint8_t *page = cache_keys(attention, span, position, kv_head);

    uint16_t codes[HEAD_DIM_MAX];
    cache_encode(appending->kernels, is_fp8, codes, key, dim);
    store_key(page, is_fp8, codes, dim, token);

    cache_encode(appending->kernels, is_fp8, codes, value, dim);
    store_value(page + cache_values_offset(attention), is_fp8, codes, dim, token, is_last);
}

void cache_append(const Appending *appending, const Span *span, uint32_t kv_head, uint32_t first,
                  uint32_t end) {
    for (uint32_t index = first; index < end; index++) append_row(appending, span, kv_head, index);
}
