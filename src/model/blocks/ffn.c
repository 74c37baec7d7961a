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
    Slice held = ffn_slice(shape, weights->share, shape->ffn_width);
    if (held.count == 0) return NULL;

    LinearSpec gate_up = {
        .parts = {{"mlp.gate_proj", shape->ffn_width, held},
                  {"mlp.up_proj", shape->ffn_width, held}},
        .inputs = shape->width,
        .has_bias = shape->ffn_bias,
        .gated = true,
    };
    LinearSpec down = {
        .parts = {{"mlp.down_proj", .outputs = shape->width}},
        .inputs = shape->ffn_width,
        .held_inputs = held,
        .has_bias = shape->ffn_bias,
    };

    FfnLayer layer;
    layer.norm = weights_norm(weights, prefix, "post_attention_layernorm", shape->width);
    layer.gate_up = weights_linear(weights, prefix, gate_up);
    layer.down = weights_linear(weights, prefix, down);
    return arena_keep(weights->table, &layer, sizeof layer);
}

static void *scratch_layout(ModelLayout *layout, OpBounds *bounds) {
    const Shape *shape = layout->model->shape;
    uint32_t width = ffn_slice(shape, layout->model->share, shape->ffn_width).count;
    Tensor activated = layout_take_rows(layout, width);

    bounds->linear_inputs = max_u32(bounds->linear_inputs, width);
    return arena_keep(layout->host, &activated, sizeof activated);
}

static void forward(const BlockCall *call) {
    const FfnLayer *layer = call->record;
    const BackendOps *ops = call->backend->ops;
    Tensor activated = tensor_first_rows(*(const Tensor *)call->scratch, call->hidden.rows);

    ops->linear(call->backend, activated, call->hidden, &layer->norm, &layer->gate_up);
    block_begin_sum(call);
    ops->linear_add(call->backend, call->hidden, activated, &layer->down);
}

const Block ffn_block = {
    .weights_layout = weights_layout,
    .scratch_layout = scratch_layout,
    .forward = forward,
};
