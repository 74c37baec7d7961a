/* Grouped-query attention, with the variants that families add: windows, norms, sinks and gates. */
#include "model/block.h"

typedef struct AttentionLayer {
    Norm norm;
    Linear qkv;
    Attention attention;
    Linear out;
} AttentionLayer;

typedef struct AttentionRows {
    Tensor qkv;
    Tensor attended;
} AttentionRows;

typedef struct HeldHeads {
    Slice queries;
    Slice kv;
} HeldHeads;

/* Ranks that outnumber the KV heads each hold one, and divide its queries. Spare ranks go to the
 * last heads, so that the first rank holds most. */
static HeldHeads heads_of_many_ranks(Share share, uint32_t kv_count, uint32_t group) {
    uint32_t holders = share.count / kv_count;
    uint32_t plain_count = kv_count - share.count % kv_count;

    uint32_t index = share.index;
    uint32_t kv_head = 0;
    if (index >= plain_count * holders) {
        index -= plain_count * holders++;
        kv_head = plain_count;
    }
    kv_head += index / holders;

    Slice queries = share_slice((Share){index % holders, holders}, group, 1);
    queries.first += kv_head * group;
    return (HeldHeads){queries, {.first = kv_head, .count = queries.count > 0}};
}

static HeldHeads held_heads(const Shape *shape, Share share) {
    uint32_t group = shape->head_count / shape->kv_head_count;
    if (share.count > shape->kv_head_count)
        return heads_of_many_ranks(share, shape->kv_head_count, group);

    Slice kv = share_slice(share, shape->kv_head_count, 1);
    return (HeldHeads){slice_times(kv, group), kv};
}

static Attention rank_attention(const Shape *shape, Share share) {
    HeldHeads held = held_heads(shape, share);

    return (Attention){
        .head_count = held.queries.count,
        .kv_head_count = held.kv.count,
        .head_dim = shape->head_dim,
        .gates_heads = shape->gates_heads,
    };
}

static void *weights_layout(Weights *weights, const char *prefix, uint32_t number) {
    const Shape *shape = weights->shape;
    uint32_t dim = shape->head_dim;
    uint32_t query_dim = shape->gates_heads ? 2 * dim : dim;

    HeldHeads held = held_heads(shape, weights->share);
    if (held.queries.count == 0) return NULL;

    LinearSpec qkv = {
        .parts = {{"self_attn.q_proj", shape->head_count * query_dim,
                   slice_times(held.queries, query_dim)},
                  {"self_attn.k_proj", shape->kv_head_count * dim, slice_times(held.kv, dim)},
                  {"self_attn.v_proj", shape->kv_head_count * dim, slice_times(held.kv, dim)}},
        .inputs = shape->width,
        .has_bias = shape->qkv_bias,
    };
    LinearSpec out = {
        .parts = {{"self_attn.o_proj", .outputs = shape->width}},
        .inputs = shape->head_count * dim,
        .held_inputs = slice_times(held.queries, dim),
        .has_bias = shape->attention_out_bias,
    };

    AttentionLayer layer = {.attention = rank_attention(shape, weights->share)};
    layer.norm = weights_norm(weights, prefix, "input_layernorm", shape->width);
    layer.qkv = weights_linear(weights, prefix, qkv);
    layer.out = weights_linear(weights, prefix, out);

    Attention *attention = &layer.attention;
    attention->window = shape->layers[number].window;
    attention->rotates = shape->layers[number].rotates;

    if (shape->qk_norm) {
        attention->query_norm = weights_norm(weights, prefix, "self_attn.q_norm", dim);
        attention->key_norm = weights_norm(weights, prefix, "self_attn.k_norm", dim);
    }
    if (shape->has_sinks)
        attention->sinks = weights_vector_slices(weights, prefix, "self_attn.sinks",
                                                 shape->head_count, &held.queries, 1);

    return arena_keep(weights->table, &layer, sizeof layer);
}

/* A window is kept in a ring for each sequence, unless the whole pool's pages would be smaller. */
static void cache_layout(void *record, ModelLayout *layout, uint32_t number) {
    const Model *model = layout->model;
    uint32_t window = model->shape->layers[number].window;

    Attention spare = rank_attention(model->shape, model->share);
    if (spare.head_count == 0) return;

    Attention *attention = record ? &((AttentionLayer *)record)->attention : &spare;
    attention->cache_is_fp8 = layout->cache_is_fp8;

    Attention padded = *attention;
    padded.head_dim = backend_pad(model->backend, PADDED_HEAD, attention->head_dim);

    size_t page_bytes = attention->kv_head_count * attention_head_page_bytes(&padded);
    if (window == 0 ||
        (size_t)attention_ring_pages(window) * layout->slot_count >= layout->page_count) {
        attention->cache = layout_take_pages(layout, page_bytes);
        return;
    }

    attention->ring_pages = attention_ring_pages(window);
    attention->cache =
        layout_take_slots(layout, attention->ring_pages * page_bytes, layout->cache_is_fp8);
}

static CacheNeed cache_need(const Shape *shape, uint32_t number, size_t element_bytes) {
    size_t bytes = 2 * element_bytes * shape->kv_head_count * shape->head_dim;
    uint32_t window = shape->layers[number].window;

    if (window == 0 || window >= shape->context_max) return (CacheNeed){.token_bytes = bytes};
    return (CacheNeed){.sequence_bytes = bytes * window};
}

static void *scratch_layout(ModelLayout *layout, OpBounds *bounds) {
    const Shape *shape = layout->model->shape;
    Attention attention = rank_attention(shape, layout->model->share);
    uint32_t width = attention.head_count * attention.head_dim;
    uint32_t kv_width = attention.kv_head_count * attention.head_dim;

    AttentionRows rows;
    rows.qkv = layout_take_rows(layout, (attention.gates_heads ? 2 : 1) * width + 2 * kv_width);
    rows.attended = layout_take_rows(layout, width);

    bounds_take_inputs(bounds, shape, width, shape->head_count * shape->head_dim);
    bounds->head_dim = attention.head_dim;
    return arena_keep(layout->host, &rows, sizeof rows);
}

static void forward(const BlockCall *call) {
    const AttentionLayer *layer = call->record;
    const AttentionRows *rows = call->scratch;
    const BackendOps *ops = call->backend->ops;

    Tensor qkv = tensor_first_rows(rows->qkv, call->hidden.rows);
    Tensor attended = tensor_first_rows(rows->attended, call->hidden.rows);

    ops->linear(call->backend, qkv, call->hidden, &layer->norm, &layer->qkv);
    ops->attend(call->backend, attended, qkv, call->angles, &layer->attention, call->batch);
    block_begin_sum(call);
    ops->linear_add(call->backend, call->hidden, attended, &layer->out);
}

const Block attention_block = {
    .weights_layout = weights_layout,
    .cache_layout = cache_layout,
    .cache_need = cache_need,
    .scratch_layout = scratch_layout,
    .forward = forward,
};
