/* Grouped-query attention. */
#include <math.h>

#include "backend/ggml/ops.h"
#include "backend/ggml/pages.h"

typedef struct AttentionJob {
    Tensor out;
    Tensor qkv;
    Tensor angles;
    const Attention *attention;
    Pages pages;
} AttentionJob;

static size_t padded_dim(const Attention *attention) {
    return gpu_pad(PADDED_HEAD, attention->head_dim);
}

static Node prepare(Tile *tile, const AttentionJob *job, Heads heads, const Norm *norm) {
    Node node = node_norm(tile, node_heads(tile, job->qkv, heads), norm);

    if (job->attention->rotates)
        node = node_rotate(tile, node, job->angles, job->pages.batch, false);
    return node_padded(tile, node, padded_dim(job->attention));
}

/* From [dim, heads, rows], where a row's heads are packed. */
static Node as_tokens(Tile *tile, Node heads) {
    return ggml_view_2d(tile->nodes, heads, heads->ne[0] * heads->ne[1], heads->ne[2], heads->nb[2],
                        0);
}

/* Makes a context's keys or values [dim, tokens, heads]. Nothing else uses their node. */
static Node by_head(const Attention *attention, Node tokens) {
    size_t dim = padded_dim(attention);

    tokens->ne[0] = (int64_t)dim;
    tokens->ne[2] = attention->kv_head_count;
    tokens->nb[2] = gpu_cached_bytes(dim, attention->cache_is_fp8);
    return tokens;
}

static void append(Tile *tile, const AttentionJob *job, size_t first_column) {
    const Attention *attention = job->attention;
    Heads heads = {first_column, attention->head_dim, .count = attention->kv_head_count};
    Node keys = as_tokens(tile, prepare(tile, job, heads, &attention->key_norm));

    heads.first_column += heads.dim * heads.count;
    Node values = node_padded(tile, node_heads(tile, job->qkv, heads), padded_dim(attention));
    pages_append(tile, &job->pages, keys, as_tokens(tile, values));
}

static void build_attention(Tile *tile, const void *context) {
    const AttentionJob *job = context;
    const Attention *attention = job->attention;
    size_t dim = attention->head_dim;
    Heads heads = {0, dim, attention->head_count, attention->gates_heads ? 2 * dim : dim};

    Node queries = node_packed(tile, prepare(tile, job, heads, &attention->query_norm));
    append(tile, job, heads.count * heads.stride);

    Context seen = pages_context(tile, &job->pages);
    Node keys = by_head(attention, seen.keys);
    Node values = by_head(attention, seen.values);
    Node sinks = tensor_exists(attention->sinks) ? node_vector(tile, attention->sinks) : NULL;

    Node out = ggml_flash_attn_ext(tile->nodes, ggml_permute(tile->nodes, queries, 0, 2, 1, 3),
                                   keys, values, seen.mask, 1 / sqrtf((float)dim), 0, 0);
    if (sinks) ggml_flash_attn_ext_add_sinks(out, sinks);
    out = node_columns(tile, node_exact(out), 0, dim);

    if (attention->gates_heads) {
        heads.first_column = dim;
        Node gates = node_packed(tile, node_heads(tile, job->qkv, heads));
        out = ggml_mul(tile->nodes, out, ggml_sigmoid(tile->nodes, gates));
    }
    node_store(tile, job->out, out);
}

void gpu_attend(Backend *backend, Tensor out, Tensor qkv, Tensor angles, const Attention *attention,
                const Batch *batch) {
    AttentionJob job = {out, qkv, angles, .attention = attention};
    job.pages = (Pages){
        .batch = batch,
        .store = attention->cache,
        .is_fp8 = attention->cache_is_fp8,
        .columns = (uint32_t)padded_dim(attention) * attention->kv_head_count,
        .has_values = true,
        .window = attention->window,
        .ring_pages = attention->ring_pages,
    };

    for (Rows group = {0, 0}; group.end < batch->row_count;) {
        group = pages_next_group(backend, &job.pages, group.end, batch->row_count);
        graph_record(backend, "attention", group, build_attention, &job);
    }
}
