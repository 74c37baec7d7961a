/* Qwen2 (which Qwen2.5 is) and Qwen3. */
#include "model/families/dense.h"

static bool read_qwen(const json_t *config, uint32_t default_head_dim, Shape *shape, Error *err) {
    DenseDefaults defaults = {
        .context = 32768, .kv_head_count = 32, .head_dim = default_head_dim, .rope_theta = 1e4F};
    bool slides = false;
    uint32_t window = 0;
    uint32_t full_layers = 28;

    if (!dense_read_shape(config, defaults, shape, err) ||
        !json_read_bool(config, "use_sliding_window", &slides, err) ||
        !json_read_u32(config, "max_window_layers", 0, INT32_MAX, &full_layers, err) ||
        (slides && !dense_read_window(config, 4096, &window, err)))
        return false;

    for (uint32_t i = full_layers; i < shape->layer_count; i++) shape->layers[i].window = window;
    return dense_read_layer_types(config, window, shape, err);
}

static bool read_qwen2(const Checkpoint *checkpoint, Shape *shape, Error *err) {
    const json_t *config = checkpoint_config(checkpoint);
    shape->qkv_bias = true;
    return read_qwen(config, 0, shape, err);
}

static bool read_qwen3(const Checkpoint *checkpoint, Shape *shape, Error *err) {
    const json_t *config = checkpoint_config(checkpoint);
    shape->qk_norm = true;
    return read_qwen(config, 128, shape, err) && dense_read_attention_bias(config, shape, err);
}

const Family qwen_families[] = {
    {"qwen2", {"Qwen2ForCausalLM"}, read_qwen2},
    {"qwen3", {"Qwen3ForCausalLM", "Qwen3Model"}, read_qwen3},
    {0},
};
