/* gpt-oss: biases everywhere, attention sinks, a window in every other layer, and experts with a
 * clamped activation. */
#include "model/families/moe.h"

static bool read_experts(const json_t *config, Shape *shape, Error *err) {
    ExpertShape *experts = &shape->experts;
    *experts = (ExpertShape){
        .naming = EXPERTS_GPT_OSS,
        .routing = {.expert_count = 128, .chosen_count = 4, .normalizes = true},
        .clamp = {.limit = 7, .alpha = 1.702F},
        .width = shape->ffn_width,
    };
    for (uint32_t i = 0; i < shape->layer_count; i++) shape->layers[i].ffn = &experts_block;

    return experts_read_softmax(config, experts, err) &&
           json_read_float(config, "swiglu_limit", 1e-6, 1e30, &experts->clamp.limit, err) &&
           json_read_float(config, "swiglu_alpha", 1e-3, 1e3, &experts->clamp.alpha, err);
}

static bool read_windows(const json_t *config, Shape *shape, Error *err) {
    uint32_t window = 0;
    if (!dense_read_window(config, 128, &window, err)) return false;

    for (uint32_t i = 0; i < shape->layer_count; i += 2) shape->layers[i].window = window;
    return dense_read_layer_types(config, window, shape, err);
}

/* Without either key transformers assumes YaRN, and every other family plain RoPE. */
static bool require_rope_settings(const json_t *config, Error *err) {
    return json_member(config, "rope_parameters") || config_require(config, "rope_scaling", err);
}

bool gpt_oss_read_shape(const Checkpoint *checkpoint, Shape *shape, Error *err) {
    const json_t *config = checkpoint_config(checkpoint);
    DenseDefaults defaults = {.context = 131072,
                              .kv_head_count = 8,
                              .head_dim = 64,
                              .rope_theta = 1.5e5F,
                              .norm_epsilon = 1e-5F};
    shape->has_sinks = true;
    shape->qkv_bias = true;

    return require_rope_settings(config, err) && dense_read_shape(config, defaults, shape, err) &&
           dense_read_attention_bias(config, shape, err) && read_windows(config, shape, err) &&
           read_experts(config, shape, err);
}
