/* Llama (which SmolLM and SmolLM2 are), Mistral and SmolLM3. */
#include "model/families/dense.h"

static bool read_biases(const json_t *config, Shape *shape, Error *err) {
    return dense_read_attention_bias(config, shape, err) &&
           json_read_bool(config, "mlp_bias", &shape->ffn_bias, err);
}

static bool read_llama(const Checkpoint *checkpoint, Shape *shape, Error *err) {
    const json_t *config = checkpoint_config(checkpoint);
    DenseDefaults defaults = {.context = 2048, .rope_theta = 1e4F};
    return dense_read_shape(config, defaults, shape, err) && read_biases(config, shape, err) &&
           dense_read_layer_types(config, 0, shape, err);
}

static bool read_mistral(const Checkpoint *checkpoint, Shape *shape, Error *err) {
    const json_t *config = checkpoint_config(checkpoint);
    DenseDefaults defaults = {.context = 131072, .kv_head_count = 8, .rope_theta = 1e4F};
    uint32_t window = 0;
    if (!dense_read_shape(config, defaults, shape, err) ||
        !dense_read_window(config, 4096, &window, err))
        return false;

    for (uint32_t i = 0; i < shape->layer_count; i++) shape->layers[i].window = window;
    return dense_read_layer_types(config, window, shape, err);
}

/* Despite its name, "no_rope_layers" has a 1 for each layer that does use RoPE. */
static bool read_rotating_layers(const json_t *config, Shape *shape, Error *err) {
    const json_t *flags = json_member(config, "no_rope_layers");
    uint32_t interval = 4;
    if (!json_read_u32(config, "no_rope_layer_interval", 1, INT32_MAX, &interval, err))
        return false;

    for (uint32_t i = 0; i < shape->layer_count; i++) {
        const json_t *flag = json_array_get(flags, i);
        if (flags && !json_is_integer(flag))
            return fail(err, "'no_rope_layers' must have a 0 or a 1 for all %u layers",
                        shape->layer_count);

        shape->layers[i].rotates = flags ? json_integer_value(flag) != 0 : (i + 1) % interval != 0;
    }
    return true;
}

static bool read_smollm3(const Checkpoint *checkpoint, Shape *shape, Error *err) {
    const json_t *config = checkpoint_config(checkpoint);
    DenseDefaults defaults = {
        .context = 32768, .kv_head_count = 4, .rope_theta = 2e6F, .tied_head = true};
    bool slides = false;
    uint32_t window = 0;

    if (!dense_read_shape(config, defaults, shape, err) || !read_biases(config, shape, err) ||
        !read_rotating_layers(config, shape, err) ||
        !json_read_bool(config, "use_sliding_window", &slides, err) ||
        (slides && !dense_read_window(config, 0, &window, err)))
        return false;

    for (uint32_t i = 0; i < shape->layer_count; i++)
        shape->layers[i].window = shape->layers[i].rotates ? 0 : window;
    return dense_read_layer_types(config, window, shape, err);
}

const Family llama_families[] = {
    {"llama", {"LlamaForCausalLM"}, read_llama},
    {"mistral", {"MistralForCausalLM"}, read_mistral},
    {"smollm3", {"SmolLM3ForCausalLM"}, read_smollm3},
    {0},
};
