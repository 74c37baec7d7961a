/* Qwen3-MoE: Qwen3 with experts in some or all of its layers. */
#include "model/families/moe.h"

static bool read_experts(const json_t *config, ExpertShape *experts, Error *err) {
    *experts = (ExpertShape){.routing = {.expert_count = 128, .chosen_count = 8}, .width = 768};

    return experts_read_softmax(config, experts, err) &&
           json_read_u32(config, "moe_intermediate_size", 1, WIDTH_MAX, &experts->width, err) &&
           json_read_bool(config, "norm_topk_prob", &experts->routing.normalizes, err);
}

static bool read_sparse_layers(const json_t *config, Shape *shape, Error *err) {
    uint32_t step = 1;
    if (!json_read_u32(config, "decoder_sparse_step", 1, INT32_MAX, &step, err)) return false;

    for (uint32_t i = 0; i < shape->layer_count; i++)
        if ((i + 1) % step == 0) shape->layers[i].ffn = &experts_block;

    const json_t *dense_layers = json_member(config, "mlp_only_layers");
    if (dense_layers && !json_is_array(dense_layers))
        return fail(err, "'mlp_only_layers' must be an array, not %s", json_kind(dense_layers));

    for (size_t i = 0; i < json_array_size(dense_layers); i++) {
        const json_t *entry = json_array_get(dense_layers, i);
        if (!json_is_integer(entry)) return fail(err, "'mlp_only_layers' must list layer numbers");

        /* A model that was cut short may still list the layers that it lost. */
        json_int_t layer = json_integer_value(entry);
        if (layer >= 0 && layer < shape->layer_count) shape->layers[layer].ffn = &ffn_block;
    }
    return true;
}

/* Unlike dense Qwen3, it slides in every layer or in none, whatever "max_window_layers" says. */
static bool read_windows(const json_t *config, Shape *shape, Error *err) {
    bool slides = false;
    uint32_t window = 0;
    if (!json_read_bool(config, "use_sliding_window", &slides, err) ||
        (slides && !dense_read_window(config, 4096, &window, err)))
        return false;

    for (uint32_t i = 0; i < shape->layer_count; i++) shape->layers[i].window = window;
    return true;
}

bool qwen3_moe_read_shape(const Checkpoint *checkpoint, Shape *shape, Error *err) {
    const json_t *config = checkpoint_config(checkpoint);
    DenseDefaults defaults = {.context = 32768, .kv_head_count = 4, .rope_theta = 1e4F};
    shape->qk_norm = true;

    return dense_read_shape(config, defaults, shape, err) &&
           dense_read_attention_bias(config, shape, err) && read_windows(config, shape, err) &&
           read_experts(config, &shape->experts, err) && read_sparse_layers(config, shape, err);
}
