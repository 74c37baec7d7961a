#include "model/blocks/delta_net.h"

#include "model/block.h"

typedef struct DeltaNetLayer {
    Norm norm;
    Linear qkvz;
    Linear controls; /* Apart from `qkvz`, as checkpoints leave it out of their quantization. */
    DeltaNet net;
    Linear out;
} DeltaNetLayer;

typedef struct DeltaNetRows {
    Tensor qkvz;
    Tensor controls;
    Tensor mixed;
} DeltaNetRows;

/* Ranks split the key heads, and each takes the value heads that go with its own. */
static DeltaNetSizes rank_sizes(DeltaNetSizes sizes, uint32_t share_count) {
    uint32_t group = sizes.value_head_count / sizes.key_head_count;

    sizes.key_head_count = share_of(sizes.key_head_count, share_count);
    sizes.value_head_count = sizes.key_head_count * group;
    return sizes;
}

static DeltaNet net_layout(Weights *weights, const char *prefix) {
    DeltaNetSizes whole = weights->shape->delta_net;
    uint32_t tap_total = delta_net_channels(whole) * whole.tap_count;

    DeltaNet net = {.sizes = rank_sizes(whole, weights->share.count)};
    net.taps = weights_vector(weights, prefix, "linear_attn.conv1d.weight", tap_total);
    net.log_rates = weights_vector(weights, prefix, "linear_attn.A_log", whole.value_head_count);
    net.step_biases =
        weights_vector(weights, prefix, "linear_attn.dt_bias", whole.value_head_count);

    /* Unlike the model's other norms, this one never adds one to its weight. */
    net.out_norm = (Norm){
        .weight = weights_vector(weights, prefix, "linear_attn.norm.weight", whole.value_dim),
        .epsilon = weights->shape->norm_epsilon,
    };
    return net;
}

static void *weights_layout(Weights *weights, const char *prefix, uint32_t number) {
    (void)number;
    uint32_t width = weights->shape->width;
    DeltaNetSizes whole = weights->shape->delta_net;
    DeltaNetSizes unit = rank_sizes(whole, whole.key_head_count);

    LinearSpec qkvz = {
        .parts = {{"linear_attn.in_proj_qkv", delta_net_channels(whole), delta_net_channels(unit)},
                  {"linear_attn.in_proj_z", delta_net_value_width(whole),
                   delta_net_value_width(unit)}},
        .inputs = width,
    };
    LinearSpec controls = {
        .parts = {{"linear_attn.in_proj_b", whole.value_head_count, unit.value_head_count},
                  {"linear_attn.in_proj_a", whole.value_head_count, unit.value_head_count}},
        .inputs = width,
    };
    LinearSpec out = {
        .parts = {{"linear_attn.out_proj", width, 0}},
        .inputs = delta_net_value_width(whole),
        .input_unit = delta_net_value_width(unit),
    };

    DeltaNetLayer layer;
    layer.norm = weights_norm(weights, prefix, "input_layernorm", width);
    layer.qkvz = weights_linear(weights, prefix, qkvz);
    layer.controls = weights_linear(weights, prefix, controls);
    layer.net = net_layout(weights, prefix);
    layer.out = weights_linear(weights, prefix, out);
    return arena_keep(weights->table, &layer, sizeof layer);
}

static void cache_layout(void *record, ModelLayout *layout, uint32_t number) {
    (void)number;
    DeltaNetSizes sizes = rank_sizes(layout->model->shape->delta_net, layout->model->share.count);
    size_t slot_bytes = delta_net_slot_bytes(sizes);

    const BackendOps *ops = layout->model->backend->ops;
    if (ops->pad) {
        size_t dim = ops->pad(PADDED_STATE, max_u32(sizes.key_dim, sizes.value_dim));
        slot_bytes =
            sizes.value_head_count * dim * dim * sizeof(float) + delta_net_history_bytes(sizes);
    }

    Tensor state = layout_take_slots(layout, slot_bytes, false);
    if (record) ((DeltaNetLayer *)record)->net.state = state;
}

/* An FP8 cache leaves the state as it is: each token would add its rounding to all later ones. */
static CacheNeed cache_need(const Shape *shape, uint32_t number, size_t element_bytes) {
    (void)number;
    (void)element_bytes;
    DeltaNetSizes sizes = shape->delta_net;

    size_t matrices = (size_t)delta_net_value_width(sizes) * sizes.key_dim * sizeof(float);
    return (CacheNeed){.sequence_bytes = matrices + delta_net_history_bytes(sizes)};
}

static void *scratch_layout(ModelLayout *layout, OpBounds *bounds) {
    DeltaNetSizes sizes = rank_sizes(layout->model->shape->delta_net, layout->model->share.count);
    uint32_t value_width = delta_net_value_width(sizes);

    DeltaNetRows rows;
    rows.qkvz = layout_take_rows(layout, delta_net_channels(sizes) + value_width);
    rows.controls = layout_take_rows(layout, 2 * sizes.value_head_count);
    rows.mixed = layout_take_rows(layout, value_width);

    bounds->linear_inputs = max_u32(bounds->linear_inputs, value_width);
    bounds->delta_net = sizes;
    return arena_keep(layout->host, &rows, sizeof rows);
}

static void forward(const BlockCall *call) {
    const DeltaNetLayer *layer = call->record;
    const DeltaNetRows *rows = call->scratch;
    const BackendOps *ops = call->backend->ops;

    Tensor qkvz = tensor_first_rows(rows->qkvz, call->hidden.rows);
    Tensor controls = tensor_first_rows(rows->controls, call->hidden.rows);
    Tensor mixed = tensor_first_rows(rows->mixed, call->hidden.rows);

    ops->linear(call->backend, qkvz, call->hidden, &layer->norm, &layer->qkvz);
    ops->linear(call->backend, controls, call->hidden, &layer->norm, &layer->controls);
    ops->delta_net->run(call->backend, mixed, qkvz, controls, &layer->net, call->batch);
    ops->linear_add(call->backend, call->hidden, mixed, &layer->out);
}

const Block delta_net_block = {
    .weights_layout = weights_layout,
    .cache_layout = cache_layout,
    .cache_need = cache_need,
    .scratch_layout = scratch_layout,
    .forward = forward,
};
