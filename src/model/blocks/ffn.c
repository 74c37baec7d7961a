/* The dense SwiGLU feed-forward. */
#include "model/block.h"

typedef struct FfnLayer {
    Norm norm;
    Linear gate_up;
    Linear down;
} FfnLayer;

static void *weights_layout(Weights *weights, const char *prefix, uint32_t number) {
    (void)number;
    const Shape *shape = weights->shape;

    LinearSpec gate_up = {
        .parts = {{"mlp.gate_proj", shape->ffn_width, FFN_UNIT},
                  {"mlp.up_proj", shape->ffn_width, FFN_UNIT}},
        .inputs = shape->width,
        .has_bias = shape->ffn_bias,
        .gated = true,
    };
    LinearSpec down = {
        .parts = {{"mlp.down_proj", shape->width, 0}},
        .inputs = shape->ffn_width,
        .input_unit = FFN_UNIT,
        .has_bias = shape->ffn_bias,
    };

    FfnLayer layer;
    layer.norm = weights_norm(weights, prefix, "post_attention_layernorm", shape->width);
    layer.gate_up = weights_linear(weights, prefix, gate_up);
    layer.down = weights_linear(weights, prefix, down);
    return arena_keep(weights->table, &layer, sizeof layer);
}

static void *scratch_layout(ModelLayout *layout, OpBounds *bounds) {
    uint32_t width =
        share_in_units(layout->model->shape->ffn_width, FFN_UNIT, layout->model->share.count);
    Tensor activated = layout_take_rows(layout, width);

    bounds->linear_inputs = max_u32(bounds->linear_inputs, width);
    return arena_keep(layout->host, &activated, sizeof activated);
}

static void forward(const BlockCall *call) {
    const FfnLayer *layer = call->record;
    const BackendOps *ops = call->backend->ops;
    Tensor activated = tensor_first_rows(*(const Tensor *)call->scratch, call->hidden.rows);

    ops->linear(call->backend, activated, call->hidden, &layer->norm, &layer->gate_up);
    ops->linear_add(call->backend, call->hidden, activated, &layer->down);
}

const Block ffn_block = {
    .weights_layout = weights_layout,
    .scratch_layout = scratch_layout,
    .forward = forward,
};
