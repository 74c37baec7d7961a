#include "model/families/dense.h"

static bool read_size(const json_t *config, const char *key, uint32_t high, uint32_t *out,
                      Error *err) {
    return config_require(config, key, err) && json_read_u32(config, key, 1, high, out, err);
}

static bool read_heads(const json_t *config, DenseDefaults defaults, Shape *shape, Error *err) {
    if (!read_size(config, "num_attention_heads", HEADS_MAX, &shape->head_count, err)) return false;

    bool takes_default = defaults.kv_head_count && !json_object_get(config, "num_key_value_heads");
    shape->kv_head_count = takes_default ? defaults.kv_head_count : shape->head_count;
    shape->head_dim = defaults.head_dim ? defaults.head_dim : shape->width / shape->head_count;

    if (!json_read_u32(config, "num_key_value_heads", 1, HEADS_MAX, &shape->kv_head_count, err) ||
        !json_read_u32(config, "head_dim", 2, HEAD_DIM_MAX, &shape->head_dim, err))
        return false;

    if (shape->head_count % shape->kv_head_count != 0)
        return fail(err,
                    "'num_attention_heads' (%u) must be a multiple of 'num_key_value_heads' (%u)",
                    shape->head_count, shape->kv_head_count);
    if (shape->head_dim == 0 || shape->head_dim % 2 != 0 || shape->head_dim > HEAD_DIM_MAX)
        return fail(err, "'head_dim' comes to %u, and must be even and from 2 to %d",
                    shape->head_dim, HEAD_DIM_MAX);
    return true;
}

static bool read_rope(const json_t *config, DenseDefaults defaults, Shape *shape, Error *err) {
    bool may_be_partial = defaults.rotated_share > 0;
    shape->rope = (Rope){.theta = defaults.rope_theta,
                         .rotated_share = may_be_partial ? defaults.rotated_share : 1};
    if (!rope_read(config, &shape->context_max, &shape->rope, err)) return false;

    shape->rope_dims = (uint32_t)((float)shape->head_dim * shape->rope.rotated_share);
    if (shape->rope_dims == shape->head_dim ||
        (may_be_partial && shape->rope_dims > 0 && shape->rope_dims % 2 == 0))
        return true;
    return fail(err, "a 'partial_rotary_factor' of %g is not supported for this model",
                (double)shape->rope.rotated_share);
}

static bool check_activation(const json_t *config, Error *err) {
    const char *activation = "silu";
    if (!json_read_string(config, "hidden_act", &activation, err)) return false;

    if (strcmp(activation, "silu") == 0 || strcmp(activation, "swish") == 0) return true;
    return fail(err, "'hidden_act' is '%s', and only 'silu' is supported", activation);
}

/* Not transformers' settings: models that bring their own code set them, and mean another model. */
static bool refuse_custom_variants(const json_t *config, Error *err) {
    if (json_is_true(json_member(config, "rope_interleaved")))
        return fail(err, "'rope_interleaved' is not supported");
    if (json_is_false(json_member(config, "is_causal")))
        return fail(err, "'is_causal': false is not supported");
    if (json_member(config, "dual_chunk_attention_config"))
        return fail(err, "'dual_chunk_attention_config' is not supported; remove it, and stay "
                         "within the model's original context");
    return true;
}

bool dense_read_shape(const json_t *config, DenseDefaults defaults, Shape *shape, Error *err) {
    shape->context_max = defaults.context;
    shape->tied_head = defaults.tied_head;
    shape->norm_epsilon = defaults.norm_epsilon > 0 ? defaults.norm_epsilon : 1e-6F;
    for (uint32_t i = 0; i < LAYERS_MAX; i++)
        shape->layers[i] = (LayerShape){&attention_block, &ffn_block, .rotates = true};

    return read_size(config, "vocab_size", VOCAB_MAX, &shape->vocab_size, err) &&
           read_size(config, "hidden_size", WIDTH_MAX, &shape->width, err) &&
           (defaults.has_only_experts ||
            read_size(config, "intermediate_size", WIDTH_MAX, &shape->ffn_width, err)) &&
           read_size(config, "num_hidden_layers", LAYERS_MAX, &shape->layer_count, err) &&
           read_heads(config, defaults, shape, err) &&
           json_read_u32(config, "max_position_embeddings", 2, CONTEXT_MAX, &shape->context_max,
                         err) &&
           json_read_float(config, "rms_norm_eps", 0, 1, &shape->norm_epsilon, err) &&
           json_read_bool(config, "tie_word_embeddings", &shape->tied_head, err) &&
           read_rope(config, defaults, shape, err) && check_activation(config, err) &&
           refuse_custom_variants(config, err);
}

bool dense_read_window(const json_t *config, uint32_t fallback, uint32_t *window, Error *err) {
    *window = json_object_get(config, "sliding_window") ? 0 : fallback;
    return json_read_u32(config, "sliding_window", 1, INT32_MAX, window, err);
}

bool dense_read_layer_types(const json_t *config, uint32_t window, Shape *shape, Error *err) {
    const json_t *types = json_member(config, "layer_types");
    if (!types) return true;
    if (json_array_size(types) != shape->layer_count)
        return fail(err, "'layer_types' must list all %u layers", shape->layer_count);

    for (uint32_t i = 0; i < shape->layer_count; i++) {
        Text type = json_text(json_array_get(types, i));
        bool slides = text_is(type, "sliding_attention");

        if (!slides && !text_is(type, "full_attention"))
            return fail(err, "'layer_types' has '%s', which this family does not support",
                        type.data);
        if (slides && window == 0)
            return fail(err, "'layer_types' has sliding layers, but no 'sliding_window' is in use");
        shape->layers[i].window = slides ? window : 0;
    }
    return true;
}

bool dense_read_attention_bias(const json_t *config, Shape *shape, Error *err) {
    if (!json_read_bool(config, "attention_bias", &shape->qkv_bias, err)) return false;

    shape->attention_out_bias = shape->qkv_bias;
    return true;
}
