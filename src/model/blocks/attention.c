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

/* A rank's heads. With fewer KV heads than ranks, each holds a whole one. */
static Attention rank_attention(const Shape *shape, uint32_t share_count) {
    return (Attention){
        .head_count = share_of(shape->head_count, share_count),
        .kv_head_count = share_of(shape->kv_head_count, share_count),
        .head_dim = shape->head_dim,
        .gates_heads = shape->gates_heads,
    };
}

static void *weights_layout(Weights *weights, const char *prefix, uint32_t number) {
    const Shape *shape = weights->shape;
    uint32_t dim = shape->head_dim;
    uint32_t query_dim = shape->gates_heads ? 2 * dim : dim;

    LinearSpec qkv = {
        .parts = {{"self_attn.q_proj", shape->head_count * query_dim, query_dim},
                  {"self_attn.k_proj", shape->kv_head_count * dim, dim},
                  {"self_attn.v_proj", shape->kv_head_count * dim, dim}},
        .inputs = shape->width,
        .has_bias = shape->qkv_bias,
    };
    LinearSpec out = {
        .parts = {{"self_attn.o_proj", shape->width, 0}},
        .inputs = shape->head_count * dim,
        .input_unit = dim,
        .has_bias = shape->attention_out_bias,
    };

    AttentionLayer layer = {.attention = rank_attention(shape, weights->share.count)};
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
        attention->sinks = weights_vector(weights, prefix, "self_attn.sinks", shape->head_count);

    return arena_keep(weights->table, &layer, sizeof layer);
}

/* A window is kept in a ring for each sequence, unless the whole pool's pages would be smaller. */
static void cache_layout(void *record, ModelLayout *layout, uint32_t number) {
    const Model *model = layout->model;
    uint32_t window = model->shape->layers[number].window;

    Attention spare = rank_attention(model->shape, model->share.count);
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
    Attention attention = rank_attention(layout->model->shape, layout->model->share.count);
    uint32_t width = attention.head_count * attention.head_dim;
    uint32_t kv_width = attention.kv_head_count * attention.head_dim;

    AttentionRows rows;
    rows.qkv = layout_take_rows(layout, (attention.gates_heads ? 2 : 1) * width + 2 * kv_width);
    rows.attended = layout_take_rows(layout, width);

    bounds->linear_inputs = max_u32(bounds->linear_inputs, width);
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
    ops->linear_add(call->backend, call->hidden, attended, &layer->out);
}

const Block attention_block = {
    .weights_layout = weights_layout,
    .cache_layout = cache_layout,
    .cache_need = cache_need,
    .scratch_layout = scratch_layout,
    .forward = forward,
};
