#include "model/families/dense.h"

#include <stdio.h>

typedef struct DenseLayer {
    Norm attention_norm;
    Linear qkv;
    Attention attention;
    Linear attention_out;

    Norm ffn_norm;
    Linear gate_up;
    Linear down;
} DenseLayer;

typedef struct Dense {
    DenseLayer *layers;
    Tensor angles;
    Tensor qkv;
    Tensor attended;
    Tensor activated;
} Dense;

static void attention_layout(DenseLayer *layer, const ModelLayout *layout, const char *prefix,
                             LayerShape traits) {
    Weights *weights = layout->weights;
    const Shape *shape = weights->shape;
    uint32_t q_width = shape->head_count * shape->head_dim;
    uint32_t kv_width = shape->kv_head_count * shape->head_dim;

    LinearSpec qkv = {
        .parts = {{"self_attn.q_proj", q_width},
                  {"self_attn.k_proj", kv_width},
                  {"self_attn.v_proj", kv_width}},
        .inputs = shape->width,
        .has_bias = shape->qkv_bias,
    };
    LinearSpec out = {
        .parts = {{"self_attn.o_proj", shape->width}},
        .inputs = q_width,
        .has_bias = shape->attention_out_bias,
    };
    layer->attention_norm = weights_norm(weights, prefix, "input_layernorm", shape->width);
    layer->qkv = weights_linear(weights, prefix, qkv);
    layer->attention_out = weights_linear(weights, prefix, out);

    Attention *attention = &layer->attention;
    *attention = (Attention){
        .head_count = shape->head_count,
        .kv_head_count = shape->kv_head_count,
        .head_dim = shape->head_dim,
        .window = traits.window,
        .rotates = traits.rotates,
    };
    if (shape->qk_norm) {
        attention->query_norm = weights_norm(weights, prefix, "self_attn.q_norm", shape->head_dim);
        attention->key_norm = weights_norm(weights, prefix, "self_attn.k_norm", shape->head_dim);
    }
    attention->cache =
        weights->backend->ops->take_cache(layout->kv_cache, attention, layout->page_count);
}

static void ffn_layout(DenseLayer *layer, Weights *weights, const char *prefix) {
    const Shape *shape = weights->shape;

    LinearSpec gate_up = {
        .parts = {{"mlp.gate_proj", shape->ffn_width}, {"mlp.up_proj", shape->ffn_width}},
        .inputs = shape->width,
        .has_bias = shape->ffn_bias,
        .gated = true,
    };
    LinearSpec down = {
        .parts = {{"mlp.down_proj", shape->width}},
        .inputs = shape->ffn_width,
        .has_bias = shape->ffn_bias,
    };
    layer->ffn_norm = weights_norm(weights, prefix, "post_attention_layernorm", shape->width);
    layer->gate_up = weights_linear(weights, prefix, gate_up);
    layer->down = weights_linear(weights, prefix, down);
}

void *dense_layout(const Model *model, const ModelLayout *layout, OpBounds *bounds) {
    const Shape *shape = model->shape;
    const BackendOps *ops = model->backend->ops;
    uint32_t q_width = shape->head_count * shape->head_dim;
    uint32_t qkv_width = q_width + 2 * shape->kv_head_count * shape->head_dim;
    uint32_t layer_count = model->layers.end - model->layers.first;

    Dense dense;
    dense.layers = arena_take(layout->scratch, layer_count, sizeof *dense.layers);
    dense.angles = ops->take_rows(layout->scratch, layout->rows_max, shape->head_dim);
    dense.qkv = ops->take_rows(layout->scratch, layout->rows_max, qkv_width);
    dense.attended = ops->take_rows(layout->scratch, layout->rows_max, q_width);
    dense.activated = ops->take_rows(layout->scratch, layout->rows_max, shape->ffn_width);

    bounds->linear_inputs = max_u32(bounds->linear_inputs, max_u32(q_width, shape->ffn_width));
    bounds->head_dim = shape->head_dim;

    for (uint32_t i = 0; i < layer_count; i++) {
        uint32_t number = model->layers.first + i;
        char prefix[32];
        snprintf(prefix, sizeof prefix, "model.layers.%u.", number);

        DenseLayer layer;
        attention_layout(&layer, layout, prefix, shape->layers[number]);
        ffn_layout(&layer, layout->weights, prefix);
        if (dense.layers) dense.layers[i] = layer;
    }

    Dense *kept = arena_take(layout->scratch, 1, sizeof *kept);
    if (kept) *kept = dense;
    return kept;
}

void dense_forward(const Model *model, Tensor hidden, const Batch *batch) {
    const Dense *dense = model->family_state;
    Backend *backend = model->backend;
    const BackendOps *ops = backend->ops;

    Tensor angles = tensor_first_rows(dense->angles, batch->row_count);
    Tensor qkv = tensor_first_rows(dense->qkv, batch->row_count);
    Tensor attended = tensor_first_rows(dense->attended, batch->row_count);
    Tensor activated = tensor_first_rows(dense->activated, batch->row_count);

    ops->rope_angles(backend, angles, model->rope_frequencies, model->shape->rope.amplitude, batch);

    for (uint32_t i = 0; i < model->layers.end - model->layers.first; i++) {
        const DenseLayer *layer = &dense->layers[i];

        ops->linear(backend, qkv, hidden, &layer->attention_norm, &layer->qkv);
        ops->attend(backend, attended, qkv, angles, &layer->attention, batch);
        ops->linear_add(backend, hidden, attended, &layer->attention_out);

        ops->linear(backend, activated, hidden, &layer->ffn_norm, &layer->gate_up);
        ops->linear_add(backend, hidden, activated, &layer->down);
    }
}
