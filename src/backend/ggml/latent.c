/* Latent attention with its expansion absorbed, and the indexer that makes it sparse. */
#include <math.h>

#include "backend/ggml/ops.h"
#include "backend/ggml/pages.h"

/* Too small to move any score but zero, where the earlier position is to win. */
#define TIE_STEP 1e-30F

/* The first row from `first` on that sees more than `top_k` positions, or the batch's end. */
static uint32_t first_sparse_row(const Batch *batch, uint32_t first, uint32_t top_k) {
    while (first < batch->row_count && batch_position(batch, first) < top_k) first++;
    return first;
}

static Rows rest_of_span(const Batch *batch, uint32_t row) {
    return (Rows){row, span_at(batch, row)->first_row + span_at(batch, row)->row_count};
}

/* What the last row of a tile inside one span sees. Padded, so that few steps change the shapes. */
static size_t padded_context(const Tile *tile, const Batch *batch) {
    return round_up(batch_position(batch, tile->rows.end - 1) + 1,
                    (size_t)GPU_PAGE_RUN * KV_PAGE_TOKENS);
}

/* The token in the store for each position of that context. */
static Node context_tokens(Tile *tile, const Pages *pages) {
    const Span *span = span_at(pages->batch, tile->rows.first);
    uint32_t last = batch_position(pages->batch, tile->rows.end - 1);
    size_t count = padded_context(tile, pages->batch);

    Input tokens = graph_input(tile, (InputKey){.kind = INPUT_TOKEN_ROWS}, GGML_TYPE_I32, count, 1);
    for (uint32_t position = 0; tokens.is_new && position < count; position++)
        ((uint32_t *)tokens.values)[position] = pages_token(pages, span, min_u32(position, last));
    return tokens.node;
}

/* The indexer. */

typedef struct IndexerJob {
    Tensor chosen;
    const IndexerInput *in;
    const Indexer *indexer;
    Pages pages;
} IndexerJob;

static void build_index_keys(Tile *tile, const void *context) {
    const IndexerJob *job = context;
    const Indexer *indexer = job->indexer;

    Node keys = node_packed(
        tile, node_heads(tile, job->in->keys, (Heads){0, job->in->keys.columns, .count = 1}));
    keys = ggml_norm(tile->nodes, keys, indexer->key_norm.epsilon);
    keys = ggml_mul(tile->nodes, keys, node_vector(tile, indexer->key_norm.weight));
    keys = ggml_add(tile->nodes, keys, node_vector(tile, indexer->key_bias));
    keys = node_rotate(tile, keys, job->in->angles, job->pages.batch, true);
    keys = node_padded(tile, keys, job->pages.columns);

    pages_append(tile, &job->pages, ggml_reshape_2d(tile->nodes, keys, keys->ne[0], keys->ne[2]),
                 NULL);
}

static Node score_mask(Tile *tile, const Batch *batch) {
    size_t columns = padded_context(tile, batch);
    Input mask = graph_input(tile, (InputKey){.kind = INPUT_SCORE_MASK}, GGML_TYPE_F32, columns,
                             rows_count(tile->rows));
    float *value = mask.values;

    for (uint32_t row = tile->rows.first; mask.is_new && row < tile->rows.end; row++)
        for (size_t position = 0, own = batch_position(batch, row); position < columns; position++)
            *value++ = position <= own ? (float)position * -TIE_STEP : -INFINITY;
    return mask.node;
}

static void build_choice(Tile *tile, const void *context) {
    const IndexerJob *job = context;
    const IndexerInput *in = job->in;
    struct ggml_context *nodes = tile->nodes;
    uint32_t head_count = in->head_weights.columns;
    uint32_t rows = rows_count(tile->rows);

    Node queries = node_heads(tile, in->queries, (Heads){0, in->keys.columns, .count = head_count});
    queries = node_rotate(tile, queries, in->angles, job->pages.batch, true);
    queries = node_padded(tile, queries, job->pages.columns);
    queries = ggml_reshape_2d(nodes, queries, queries->ne[0], (int64_t)head_count * rows);

    Node keys =
        ggml_get_rows(nodes, pages_keys(tile, &job->pages), context_tokens(tile, &job->pages));
    Node products = ggml_relu_inplace(nodes, node_exact(ggml_mul_mat(nodes, queries, keys)));
    products = ggml_reshape_3d(nodes, products, head_count, rows, keys->ne[1]);
    products = ggml_mul_inplace(nodes, products, node_rows(tile, in->head_weights));

    Node scores = ggml_reshape_2d(nodes, ggml_sum_rows(nodes, products), rows, keys->ne[1]);
    scores = ggml_cont(nodes, ggml_transpose(nodes, scores));
    scores = ggml_add(nodes, scores, score_mask(tile, job->pages.batch));

    Node best = ggml_top_k(nodes, scores, (int)job->chosen.columns);
    node_store(tile, job->chosen, ggml_cast(nodes, best, GGML_TYPE_F32));
}

static void choose(Backend *backend, Tensor chosen, const IndexerInput *in, const Indexer *indexer,
                   const Batch *batch) {
    Pages pages = {batch, indexer->cache, indexer->cache_is_fp8,
                   .columns = gpu_pad(PADDED_HEAD, in->keys.columns)};
    IndexerJob job = {chosen, in, indexer, pages};
    graph_record(backend, "the indexer", (Rows){0, batch->row_count}, build_index_keys, &job);

    for (Rows rows = {0, 0};;) {
        uint32_t first = first_sparse_row(batch, rows.end, chosen.columns);
        if (first == batch->row_count) return;

        rows = rest_of_span(batch, first);
        graph_record(backend, "the indexer", rows, build_choice, &job);
    }
}

/* Attention. */

typedef struct LatentJob {
    Tensor out;
    const LatentInput *in;
    const LatentAttention *attention;
    Pages pages;
    bool is_sparse;
} LatentJob;

static Node rotated(Tile *tile, const LatentJob *job, Tensor rows, Heads heads) {
    return node_rotate(tile, node_heads(tile, rows, heads), job->in->angles, job->pages.batch,
                       job->attention->interleaves);
}

static void build_latents(Tile *tile, const void *context) {
    const LatentJob *job = context;
    LatentSizes sizes = job->attention->sizes;

    Node latents = node_heads(tile, job->in->latents, (Heads){0, sizes.rank, .count = 1});
    latents = node_norm(tile, latents, &job->attention->latent_norm);

    Node turned =
        rotated(tile, job, job->in->latents, (Heads){sizes.rank, sizes.rope_dim, .count = 1});
    Node keys = node_padded(tile, ggml_concat(tile->nodes, latents, turned, 0), job->pages.columns);
    pages_append(tile, &job->pages, ggml_reshape_2d(tile->nodes, keys, keys->ne[0], keys->ne[2]),
                 NULL);
}

/* Each head of [columns, heads, rows] times its own matrix, as [outputs, heads, rows]. */
static Node expand(Tile *tile, const LatentJob *job, uint32_t part, Node heads) {
    Tensor expansion = job->attention->expansion;
    GpuMatrix matrix = gpu_matrix(expansion);

    Node by_head = ggml_cont(tile->nodes, ggml_permute(tile->nodes, heads, 0, 2, 1, 3));
    Node product =
        ggml_mul_mat(tile->nodes, node_part(tile, expansion, &matrix.parts[part]), by_head);
    return ggml_cont(tile->nodes, ggml_permute(tile->nodes, product, 0, 2, 1, 3));
}

static Node absorbed_queries(Tile *tile, const LatentJob *job) {
    LatentSizes sizes = job->attention->sizes;
    size_t stride = sizes.key_dim + sizes.rope_dim;
    Heads plain = {0, sizes.key_dim, sizes.head_count, stride};
    Heads turning = {sizes.key_dim, sizes.rope_dim, sizes.head_count, stride};

    Node absorbed = expand(tile, job, 0, node_heads(tile, job->in->queries, plain));
    Node turned = rotated(tile, job, job->in->queries, turning);
    return node_padded(tile, ggml_concat(tile->nodes, absorbed, turned, 0), job->pages.columns);
}

/* Each row is a sequence of its own, with a copy of the latents that it chose. */
static Context chosen_context(Tile *tile, const LatentJob *job) {
    struct ggml_context *nodes = tile->nodes;
    uint32_t top_k = job->in->chosen.columns;
    uint32_t rows = rows_count(tile->rows);

    Node positions = ggml_cast(nodes, node_rows(tile, job->in->chosen), GGML_TYPE_I32);
    Node table = context_tokens(tile, &job->pages);
    Node tokens = ggml_get_rows(nodes, ggml_reshape_2d(nodes, table, 1, table->ne[0]),
                                ggml_reshape_1d(nodes, positions, ggml_nelements(positions)));

    Node keys =
        pages_gather(tile, &job->pages, 0, 1, ggml_reshape_1d(nodes, tokens, tokens->ne[1]));
    keys = ggml_reshape_4d(nodes, keys, keys->ne[0], top_k, 1, rows);

    /* It hides nothing, but CUDA's kernel for these shapes reads one for each sequence. */
    Input mask = graph_input(tile, (InputKey){.kind = INPUT_ZERO_MASK}, GGML_TYPE_F16, top_k, rows);
    if (mask.is_new) memset(mask.values, 0, ggml_nbytes(mask.node));
    return (Context){.keys = keys, .mask = ggml_reshape_4d(nodes, mask.node, top_k, 1, 1, rows)};
}

static void build_attention(Tile *tile, const void *context) {
    const LatentJob *job = context;
    LatentSizes sizes = job->attention->sizes;
    struct ggml_context *nodes = tile->nodes;

    Node queries = absorbed_queries(tile, job);
    queries = job->is_sparse ? ggml_permute(nodes, queries, 0, 2, 3, 1)
                             : ggml_permute(nodes, queries, 0, 2, 1, 3);

    /* A value is the start of its key. */
    Context seen = job->is_sparse ? chosen_context(tile, job) : pages_context(tile, &job->pages);
    Node keys = seen.keys;
    Node values = ggml_view_4d(nodes, keys, gpu_pad(PADDED_HEAD, sizes.rank), keys->ne[1], 1,
                               keys->ne[3], keys->nb[1], keys->nb[2], keys->nb[3], 0);

    Node mixed = node_exact(
        ggml_flash_attn_ext(nodes, queries, keys, values, seen.mask, job->attention->scale, 0, 0));
    mixed = ggml_reshape_3d(nodes, mixed, mixed->ne[0], sizes.head_count, rows_count(tile->rows));
    node_store(tile, job->out, expand(tile, job, 1, node_columns(tile, mixed, 0, sizes.rank)));
}

static void attend(Backend *backend, Tensor out, const LatentInput *in,
                   const LatentAttention *attention, const Batch *batch) {
    LatentSizes sizes = attention->sizes;
    Pages pages = {batch, attention->cache, attention->cache_is_fp8,
                   .columns = gpu_pad(PADDED_LATENT, sizes.rank + sizes.rope_dim)};
    LatentJob job = {out, in, attention, .pages = pages};
    uint32_t top_k = tensor_exists(in->chosen) ? in->chosen.columns : UINT32_MAX;

    graph_record(backend, "latent attention", (Rows){0, batch->row_count}, build_latents, &job);

    for (Rows rows = {0, 0}; rows.end < batch->row_count;) {
        uint32_t dense_end = first_sparse_row(batch, rows.end, top_k);

        job.is_sparse = dense_end == rows.end;
        rows = job.is_sparse ? rest_of_span(batch, rows.end)
                             : pages_next_group(backend, &pages, rows.end, dense_end);
        graph_record(backend, "latent attention", rows, build_attention, &job);
    }
}

const LatentOps gpu_latent_ops = {choose, attend};
