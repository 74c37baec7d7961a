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
typedef struct HeldHeads {
    Slice keys;
    Slice values;
    DeltaNetSizes sizes;
} HeldHeads;

/* Tiled value heads lie in several runs, and each must be whole blocks of the output's inputs. */
static uint32_t key_heads_kept_together(const Shape *shape) {
    DeltaNetSizes sizes = shape->delta_net;
    if (!sizes.is_tiled) return 1;

    uint32_t count = 1;
    while (count * sizes.value_dim % shape->block_width != 0) count++;
    return sizes.key_head_count % count == 0 ? count : sizes.key_head_count;
}

static HeldHeads held_heads(const Shape *shape, Share share) {
    DeltaNetSizes whole = shape->delta_net;
    uint32_t group = whole.value_head_count / whole.key_head_count;
    Slice keys = share_slice(share, whole.key_head_count, key_heads_kept_together(shape));

    HeldHeads held = {keys, slice_times(keys, group), whole};
    if (whole.is_tiled && keys.count < whole.key_head_count)
        held.values = (Slice){keys.first, keys.count, whole.key_head_count};

    held.sizes.key_head_count = keys.count;
    held.sizes.value_head_count = keys.count * group;
    return held;
}

/* The rank's queries, keys and values among the convolution's channels: one slice if it has all. */
typedef struct HeldChannels {
    Slice slices[3];
    size_t count;
} HeldChannels;

static HeldChannels held_channels(DeltaNetSizes whole, const HeldHeads *held) {
    if (held->keys.count == whole.key_head_count)
        return (HeldChannels){{{.count = delta_net_channels(whole)}}, 1};

    Slice queries = slice_times(held->keys, whole.key_dim);
    HeldChannels channels = {{queries, queries, slice_times(held->values, whole.value_dim)}, 3};
    channels.slices[1].first += whole.key_head_count * whole.key_dim;
    channels.slices[2].first += 2 * whole.key_head_count * whole.key_dim;
    return channels;
}

static DeltaNet net_layout(Weights *weights, const char *prefix, const HeldHeads *held) {
    DeltaNetSizes whole = weights->shape->delta_net;
    uint32_t tap_total = delta_net_channels(whole) * whole.tap_count;

    HeldChannels taps = held_channels(whole, held);
    for (size_t i = 0; i < taps.count; i++)
        taps.slices[i] = slice_times(taps.slices[i], whole.tap_count);

    DeltaNet net = {.sizes = held->sizes};
    net.taps = weights_vector_slices(weights, prefix, "linear_attn.conv1d.weight", tap_total,
                                     taps.slices, taps.count);
    net.log_rates = weights_vector_slices(weights, prefix, "linear_attn.A_log",
                                          whole.value_head_count, &held->values, 1);
    net.step_biases = weights_vector_slices(weights, prefix, "linear_attn.dt_bias",
                                            whole.value_head_count, &held->values, 1);

    /* Unlike the model's other norms, this one never adds one to its weight. */
    net.out_norm = (Norm){
        .weight = weights_vector(weights, prefix, "linear_attn.norm.weight", whole.value_dim),
        .epsilon = weights->shape->norm_epsilon,
    };
    return net;
}

static LinearSpec qkvz_spec(const Shape *shape, const HeldHeads *held) {
    DeltaNetSizes whole = shape->delta_net;
    HeldChannels channels = held_channels(whole, held);

    LinearSpec spec = {.inputs = shape->width};
    for (size_t i = 0; i < channels.count; i++)
        spec.parts[i] =
            (Projection){"linear_attn.in_proj_qkv", delta_net_channels(whole), channels.slices[i]};

    spec.parts[channels.count] = (Projection){"linear_attn.in_proj_z", delta_net_value_width(whole),
                                              slice_times(held->values, whole.value_dim)};
    return spec;
}

static void *weights_layout(Weights *weights, const char *prefix, uint32_t number) {
    (void)number;
    uint32_t width = weights->shape->width;
    DeltaNetSizes whole = weights->shape->delta_net;

    HeldHeads held = held_heads(weights->shape, weights->share);
    if (held.keys.count == 0) return NULL;

    LinearSpec controls = {
        .parts = {{"linear_attn.in_proj_b", whole.value_head_count, held.values},
                  {"linear_attn.in_proj_a", whole.value_head_count, held.values}},
        .inputs = width,
    };
    LinearSpec out = {
        .parts = {{"linear_attn.out_proj", .outputs = width}},
        .inputs = delta_net_value_width(whole),
        .held_inputs = slice_times(held.values, whole.value_dim),
    };

    DeltaNetLayer layer;
    layer.norm = weights_norm(weights, prefix, "input_layernorm", width);
    layer.qkvz = weights_linear(weights, prefix, qkvz_spec(weights->shape, &held));
    layer.controls = weights_linear(weights, prefix, controls);
    layer.net = net_layout(weights, prefix, &held);
    layer.out = weights_linear(weights, prefix, out);
    return arena_keep(weights->table, &layer, sizeof layer);
}

static void cache_layout(void *record, ModelLayout *layout, uint32_t number) {
    (void)number;
    DeltaNetSizes sizes = held_heads(layout->model->shape, layout->model->share).sizes;
    if (sizes.key_head_count == 0) return;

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
    const Shape *shape = layout->model->shape;
    DeltaNetSizes sizes = held_heads(shape, layout->model->share).sizes;
    if (sizes.key_head_count == 0) return NULL;

    uint32_t value_width = delta_net_value_width(sizes);

    DeltaNetRows rows;
    rows.qkvz = layout_take_rows(layout, delta_net_channels(sizes) + value_width);
    rows.controls = layout_take_rows(layout, 2 * sizes.value_head_count);
    rows.mixed = layout_take_rows(layout, value_width);

    bounds_take_inputs(bounds, shape, value_width, delta_net_value_width(shape->delta_net));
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
    block_begin_sum(call);
    ops->linear_add(call->backend, call->hidden, mixed, &layer->out);
}

const Block delta_net_block = {
    .weights_layout = weights_layout,
    .cache_layout = cache_layout,
    .cache_need = cache_need,
    .scratch_layout = scratch_layout,
    .forward = forward,
};
