/* Latent attention (MLA), dense or over the positions that an indexer chose.
 *
 * No two linears are fused, as checkpoints quantize some of them and not others. Tensor-parallel
 * ranks split the heads, and each holds the whole cache and the whole indexer. */
#include "model/block.h"

/* The norms inside the block do not follow the config's "rms_norm_eps". */
#define INNER_EPSILON 1e-6F

typedef struct IndexerLayer {
    Linear queries;
    Linear keys;
    Linear head_weights;
    Indexer indexer;
} IndexerLayer;

typedef struct LatentLayer {
    Norm norm;
    Linear compress_queries;
    Norm query_norm;
    Linear queries;
    Linear latents;
    LatentAttention attention;
    Linear out;

    bool indexes;
    IndexerLayer index;
} LatentLayer;

typedef struct LatentRows {
    Tensor compressed_queries;
    Tensor queries;
    Tensor latents;
    Tensor attended;

    Tensor index_queries;
    Tensor index_keys;
    Tensor head_weights;
    Tensor chosen; /* Lasts from a layer that indexes through those that do not. */
} LatentRows;

/* The rank's heads, of `dim` each. */
static Slice held_heads(const Shape *shape, Share share, uint32_t dim) {
    return slice_times(share_slice(share, shape->latent.sizes.head_count, 1), dim);
}

static LatentSizes rank_sizes(const Shape *shape, Share share) {
    LatentSizes sizes = shape->latent.sizes;
    sizes.head_count = held_heads(shape, share, 1).count;
    return sizes;
}

static Linear whole_linear(Weights *weights, const char *prefix, const char *name, uint32_t outputs,
                           uint32_t inputs, bool has_bias) {
    LinearSpec spec = {
        .parts = {{name, .outputs = outputs}}, .inputs = inputs, .has_bias = has_bias};
    return weights_linear(weights, prefix, spec);
}

static Linear heads_linear(Weights *weights, const char *prefix, const char *name,
                           uint32_t head_dim, uint32_t inputs) {
    uint32_t outputs = weights->shape->latent.sizes.head_count * head_dim;
    Slice held = held_heads(weights->shape, weights->share, head_dim);
    if (held.count == 0) return (Linear){0};

    LinearSpec spec = {.parts = {{name, outputs, held}}, .inputs = inputs};
    return weights_linear(weights, prefix, spec);
}

static Norm inner_norm(Weights *weights, const char *prefix, const char *name, uint32_t width) {
    Norm norm = weights_norm(weights, prefix, name, width);
    norm.epsilon = INNER_EPSILON;
    return norm;
}

static void queries_layout(LatentLayer *layer, Weights *weights, const char *prefix) {
    const Shape *shape = weights->shape;
    uint32_t rank = shape->latent.query_rank;
    uint32_t dim = shape->latent.sizes.key_dim + shape->latent.sizes.rope_dim;

    if (rank == 0) {
        layer->queries = heads_linear(weights, prefix, "self_attn.q_proj", dim, shape->width);
        return;
    }

    layer->compress_queries =
        whole_linear(weights, prefix, "self_attn.q_a_proj", rank, shape->width, shape->qkv_bias);
    layer->query_norm = inner_norm(weights, prefix, "self_attn.q_a_layernorm", rank);
    layer->queries = heads_linear(weights, prefix, "self_attn.q_b_proj", dim, rank);
}

static LatentAttention attention_layout(Weights *weights, const char *prefix) {
    const LatentShape *latent = &weights->shape->latent;
    LatentSizes sizes = rank_sizes(weights->shape, weights->share);

    Norm norm = inner_norm(weights, prefix, "self_attn.kv_a_layernorm", sizes.rank);
    uint32_t head_rows = sizes.key_dim + sizes.value_dim;
    LinearSpec spec = {
        .parts = {{"self_attn.kv_b_proj", latent->sizes.head_count * head_rows,
                   held_heads(weights->shape, weights->share, head_rows)}},
        .inputs = sizes.rank,
        .head_rows = {(uint16_t)sizes.key_dim, (uint16_t)sizes.value_dim},
    };
    Linear expansion = weights_linear(weights, prefix, spec);

    return (LatentAttention){
        .sizes = sizes,
        .scale = latent->scale,
        .interleaves = latent->interleaves,
        .latent_norm = norm,
        .expansion = expansion.weight,
    };
}

static IndexerLayer indexer_layout(Weights *weights, const char *prefix) {
    const Shape *shape = weights->shape;
    IndexerSizes sizes = shape->latent.indexer;
    uint32_t dim = sizes.head_dim;

    IndexerLayer layer = {0};
    layer.queries = whole_linear(weights, prefix, "self_attn.indexer.wq_b", sizes.head_count * dim,
                                 shape->latent.query_rank, false);
    layer.keys = whole_linear(weights, prefix, "self_attn.indexer.wk", dim, shape->width, false);
    layer.head_weights = whole_linear(weights, prefix, "self_attn.indexer.weights_proj",
                                      sizes.head_count, shape->width, false);

    layer.indexer.key_norm = inner_norm(weights, prefix, "self_attn.indexer.k_norm", dim);
    layer.indexer.key_bias = weights_vector(weights, prefix, "self_attn.indexer.k_norm.bias", dim);
    return layer;
}

static void *weights_layout(Weights *weights, const char *prefix, uint32_t number) {
    const Shape *shape = weights->shape;
    LatentSizes sizes = shape->latent.sizes;

    LinearSpec out = {
        .parts = {{"self_attn.o_proj", .outputs = shape->width}},
        .inputs = sizes.head_count * sizes.value_dim,
        .held_inputs = held_heads(shape, weights->share, sizes.value_dim),
        .has_bias = shape->attention_out_bias,
    };

    LatentLayer layer = {.indexes = shape->layers[number].indexes};
    layer.norm = weights_norm(weights, prefix, "input_layernorm", shape->width);
    queries_layout(&layer, weights, prefix);

    if (out.held_inputs.count > 0) {
        layer.latents = whole_linear(weights, prefix, "self_attn.kv_a_proj_with_mqa",
                                     sizes.rank + sizes.rope_dim, shape->width, shape->qkv_bias);
        layer.attention = attention_layout(weights, prefix);
        layer.out = weights_linear(weights, prefix, out);
    }
    if (layer.indexes) layer.index = indexer_layout(weights, prefix);

    return arena_keep(weights->table, &layer, sizeof layer);
}

static void cache_layout(void *record, ModelLayout *layout, uint32_t number) {
    const Shape *shape = layout->model->shape;
    const LatentShape *latent = &shape->latent;
    bool is_fp8 = layout->cache_is_fp8;

    LatentLayer spare;
    LatentLayer *layer = record ? record : &spare;

    const Backend *backend = layout->model->backend;
    uint32_t dim = backend_pad(backend, PADDED_LATENT, latent->sizes.rank + latent->sizes.rope_dim);
    if (held_heads(shape, layout->model->share, 1).count > 0)
        layer->attention.cache = layout_take_pages(layout, latent_page_bytes(dim, is_fp8));
    layer->attention.cache_is_fp8 = is_fp8;
    if (!shape->layers[number].indexes) return;

    dim = backend_pad(backend, PADDED_HEAD, latent->indexer.head_dim);
    layer->index.indexer.cache = layout_take_pages(layout, latent_page_bytes(dim, is_fp8));
    layer->index.indexer.cache_is_fp8 = is_fp8;
}

static CacheNeed cache_need(const Shape *shape, uint32_t number, size_t element_bytes) {
    size_t elements = shape->latent.sizes.rank + shape->latent.sizes.rope_dim;
    if (shape->layers[number].indexes) elements += shape->latent.indexer.head_dim;
    return (CacheNeed){.token_bytes = elements * element_bytes};
}

static void *scratch_layout(ModelLayout *layout, OpBounds *bounds) {
    const Shape *shape = layout->model->shape;
    const LatentShape *latent = &shape->latent;
    LatentSizes sizes = rank_sizes(shape, layout->model->share);
    IndexerSizes indexer = latent->indexer;

    LatentRows rows = {0};
    rows.queries = layout_take_rows(layout, sizes.head_count * (sizes.key_dim + sizes.rope_dim));
    rows.latents = layout_take_rows(layout, sizes.rank + sizes.rope_dim);
    rows.attended = layout_take_rows(layout, sizes.head_count * sizes.value_dim);
    if (latent->query_rank > 0)
        rows.compressed_queries = layout_take_rows(layout, latent->query_rank);

    if (indexer.top_k > 0) {
        indexer.top_k = min_u32(indexer.top_k, layout->context_max);
        rows.index_queries = layout_take_rows(layout, indexer.head_count * indexer.head_dim);
        rows.index_keys = layout_take_rows(layout, indexer.head_dim);
        rows.head_weights = layout_take_rows(layout, indexer.head_count);
        rows.chosen = layout->model->selection = layout_take_rows(layout, indexer.top_k);
    }

    bounds->linear_inputs = max_u32(bounds->linear_inputs, latent->query_rank);
    bounds_take_inputs(bounds, shape, rows.attended.columns,
                       latent->sizes.head_count * sizes.value_dim);

    /* A rank without heads still runs the indexer, as it passes the choice on. */
    sizes.head_count = max_u32(sizes.head_count, 1);
    bounds->latent = (LatentBounds){sizes, indexer};
    return arena_keep(layout->host, &rows, sizeof rows);
}

/* Those of this step, of a tensor that the model may not have. */
static Tensor step_rows(const BlockCall *call, Tensor rows) {
    return tensor_exists(rows) ? tensor_first_rows(rows, call->hidden.rows) : rows;
}

static void project_queries(const BlockCall *call, Tensor queries) {
    const LatentLayer *layer = call->record;
    const LatentRows *rows = call->scratch;
    const BackendOps *ops = call->backend->ops;
    Tensor compressed = step_rows(call, rows->compressed_queries);

    if (tensor_exists(compressed))
        ops->linear(call->backend, queries, compressed, &layer->query_norm, &layer->queries);
    else
        ops->linear(call->backend, queries, call->hidden, &layer->norm, &layer->queries);
}

static void choose_positions(const BlockCall *call, Tensor chosen) {
    const LatentLayer *layer = call->record;
    const IndexerLayer *index = &layer->index;
    const LatentRows *rows = call->scratch;
    const BackendOps *ops = call->backend->ops;

    Tensor compressed = step_rows(call, rows->compressed_queries);
    IndexerInput in = {
        .queries = step_rows(call, rows->index_queries),
        .keys = step_rows(call, rows->index_keys),
        .head_weights = step_rows(call, rows->head_weights),
        .angles = call->angles,
    };

    ops->linear(call->backend, in.queries, compressed, &layer->query_norm, &index->queries);
    ops->linear(call->backend, in.keys, call->hidden, &layer->norm, &index->keys);
    ops->linear(call->backend, in.head_weights, call->hidden, &layer->norm, &index->head_weights);
    ops->latent->choose(call->backend, chosen, &in, &index->indexer, call->batch);
}

static void forward(const BlockCall *call) {
    const LatentLayer *layer = call->record;
    const LatentRows *rows = call->scratch;
    const BackendOps *ops = call->backend->ops;

    Tensor attended = step_rows(call, rows->attended);
    LatentInput in = {
        .queries = step_rows(call, rows->queries),
        .latents = step_rows(call, rows->latents),
        .angles = call->angles,
        .chosen = step_rows(call, rows->chosen),
    };

    Tensor compressed = step_rows(call, rows->compressed_queries);
    if (tensor_exists(compressed))
        ops->linear(call->backend, compressed, call->hidden, &layer->norm,
                    &layer->compress_queries);
    if (layer->indexes) choose_positions(call, in.chosen);

    if (!tensor_exists(layer->out.weight)) {
        block_begin_sum(call);
        return;
    }

    project_queries(call, in.queries);
    ops->linear(call->backend, in.latents, call->hidden, &layer->norm, &layer->latents);
    ops->latent->attend(call->backend, attended, &in, &layer->attention, call->batch);
    block_begin_sum(call);
    ops->linear_add(call->backend, call->hidden, attended, &layer->out);
}

const Block latent_block = {
    .weights_layout = weights_layout,
    .cache_layout = cache_layout,
    .cache_need = cache_need,
    .scratch_layout = scratch_layout,
    .forward = forward,
};
