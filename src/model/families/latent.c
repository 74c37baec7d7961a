#include "model/families/latent.h"

#include <math.h>

static bool read_sizes(const json_t *config, LatentShape *latent, Error *err) {
    LatentSizes *sizes = &latent->sizes;
    if (json_is_null(json_object_get(config, "q_lora_rank"))) latent->query_rank = 0;

    if (!json_read_u32(config, "q_lora_rank", 1, WIDTH_MAX, &latent->query_rank, err) ||
        !json_read_u32(config, "kv_lora_rank", 1, LATENT_RANK_MAX, &sizes->rank, err) ||
        !json_read_u32(config, "qk_nope_head_dim", 1, HEAD_DIM_MAX, &sizes->key_dim, err) ||
        !json_read_u32(config, "qk_rope_head_dim", 2, HEAD_DIM_MAX, &sizes->rope_dim, err) ||
        !json_read_u32(config, "v_head_dim", 1, HEAD_DIM_MAX, &sizes->value_dim, err))
        return false;

    if (sizes->rope_dim % 2 != 0)
        return fail(err, "'qk_rope_head_dim' is %u, and must be even", sizes->rope_dim);
    return true;
}

/* Where YaRN has an "mscale_all_dim", it sharpens whole scores and not only their rotated part. */
static bool read_scale(const json_t *config, Shape *shape, Error *err) {
    const json_t *settings = json_member(config, "rope_scaling");
    if (!settings) settings = json_member(config, "rope_parameters");

    float strength = 0;
    if (!json_read_float(settings, "mscale_all_dim", 0, 1e3, &strength, err)) return false;
    if (strength > 0 && shape->rope.scaling != ROPE_YARN)
        return fail(err, "'mscale_all_dim' is only supported with 'yarn' scaling");

    float sharpening = 1 + 0.1F * strength * logf(fmaxf(shape->rope.factor, 1));
    shape->latent.scale = sharpening * sharpening / sqrtf((float)shape->head_dim);
    return true;
}

static bool read_layers(const json_t *config, Shape *shape, Error *err) {
    uint32_t dense_count = 3;
    uint32_t step = 1;
    if (!json_read_u32(config, "first_k_dense_replace", 0, INT32_MAX, &dense_count, err) ||
        !json_read_u32(config, "moe_layer_freq", 0, INT32_MAX, &step, err))
        return false;
    if (step != 1) return fail(err, "'moe_layer_freq' is %u, and only 1 is supported", step);

    for (uint32_t i = 0; i < shape->layer_count; i++) {
        shape->layers[i].mixer = &latent_block;
        if (i >= dense_count) shape->layers[i].ffn = &experts_block;
    }
    return true;
}

bool latent_read_shape(const json_t *config, DenseDefaults defaults, Shape *shape, Error *err) {
    LatentSizes *sizes = &shape->latent.sizes;
    defaults.head_dim = sizes->rope_dim;

    if (!dense_read_shape(config, defaults, shape, err) || !read_sizes(config, &shape->latent, err))
        return false;

    /* The config's "head_dim" and "num_key_value_heads" mean nothing here. */
    sizes->head_count = shape->head_count;
    shape->kv_head_count = 1;
    shape->head_dim = sizes->key_dim + sizes->rope_dim;
    shape->rope_dims = sizes->rope_dim;

    return read_scale(config, shape, err) && dense_read_attention_bias(config, shape, err) &&
           experts_read_sigmoid(config, &shape->experts, err) && read_layers(config, shape, err);
}

const Family latent_families[] = {
    {"deepseek_v3", {"DeepseekV3ForCausalLM"}, deepseek_read_shape},
    {"glm_moe_dsa", {"GlmMoeDsaForCausalLM"}, glm_read_shape},
    {0},
};
