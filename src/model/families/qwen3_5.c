/* Qwen3.5: gated delta nets, with gated attention in every few layers. Only its text model runs. */
#include "model/families/dense.h"

#define TAPS_MAX 64
#define MULTIMODAL_PREFIX "model.language_model."

typedef bool TextReader(const json_t *config, Shape *shape, Error *err);

static bool read_delta_net(const json_t *config, DeltaNetShape *net, Error *err) {
    *net = (DeltaNetShape){
        .key_head_count = 16,
        .value_head_count = 32,
        .key_dim = 128,
        .value_dim = 128,
        .tap_count = 4,
        .is_tiled = json_is_true(json_member(config, "gguf_tiles_value_heads")),
    };

    if (!json_read_u32(config, "linear_num_key_heads", 1, HEADS_MAX, &net->key_head_count, err) ||
        !json_read_u32(config, "linear_num_value_heads", 1, HEADS_MAX, &net->value_head_count,
                       err) ||
        !json_read_u32(config, "linear_key_head_dim", 1, HEAD_DIM_MAX, &net->key_dim, err) ||
        !json_read_u32(config, "linear_value_head_dim", 1, HEAD_DIM_MAX, &net->value_dim, err) ||
        !json_read_u32(config, "linear_conv_kernel_dim", 1, TAPS_MAX, &net->tap_count, err))
        return false;

    if (net->value_head_count % net->key_head_count == 0) return true;
    return fail(err,
                "'linear_num_value_heads' (%u) must be a multiple of 'linear_num_key_heads' (%u)",
                net->value_head_count, net->key_head_count);
}

static bool read_mixers_by_interval(const json_t *config, Shape *shape, Error *err) {
    uint32_t interval = 4;
    if (!json_read_u32(config, "full_attention_interval", 1, INT32_MAX, &interval, err))
        return false;

    for (uint32_t i = 0; i < shape->layer_count; i++)
        if ((i + 1) % interval != 0) shape->layers[i].mixer = &delta_net_block;
    return true;
}

static bool read_mixers(const json_t *config, Shape *shape, Error *err) {
    const json_t *types = json_member(config, "layer_types");
    if (!types) return read_mixers_by_interval(config, shape, err);
    if (json_array_size(types) != shape->layer_count)
        return fail(err, "'layer_types' must list all %u layers", shape->layer_count);

    for (uint32_t i = 0; i < shape->layer_count; i++) {
        Text type = json_text(json_array_get(types, i));

        if (text_is(type, "linear_attention"))
            shape->layers[i].mixer = &delta_net_block;
        else if (!text_is(type, "full_attention"))
            return fail(err, "'layer_types' has '%s', which this family does not support",
                        type.data);
    }
    return true;
}

/* Published configs carry these, and transformers runs only the values that they have there. */
static bool refuse_other_variants(const json_t *config, Error *err) {
    const char *gate = "silu";
    if (!json_read_string(config, "output_gate_type", &gate, err)) return false;

    if (strcmp(gate, "silu") != 0 && strcmp(gate, "swish") != 0)
        return fail(err, "'output_gate_type' is '%s', and only 'silu' is supported", gate);
    if (json_is_false(json_member(config, "attn_output_gate")))
        return fail(err, "'attn_output_gate': false is not supported");
    return true;
}

static bool read_common(const json_t *config, DenseDefaults defaults, Shape *shape, Error *err) {
    defaults.context = 32768;
    defaults.head_dim = 256;
    defaults.rope_theta = 1e4F;
    defaults.rotated_share = 0.25F;

    shape->qk_norm = true;
    shape->gates_heads = true;
    shape->norms_add_one = true;

    return dense_read_shape(config, defaults, shape, err) &&
           dense_read_attention_bias(config, shape, err) &&
           read_delta_net(config, &shape->delta_net, err) && read_mixers(config, shape, err) &&
           refuse_other_variants(config, err);
}

static bool read_dense_text(const json_t *config, Shape *shape, Error *err) {
    return read_common(config, (DenseDefaults){.kv_head_count = 4}, shape, err);
}

static bool read_experts(const json_t *config, ExpertShape *experts, Error *err) {
    *experts = (ExpertShape){
        .routing = {.expert_count = 256, .chosen_count = 8, .normalizes = true},
        .width = 512,
        .shared_width = 512,
        .gates_shared = true,
    };

    if (json_is_false(json_member(config, "norm_topk_prob")))
        return fail(err, "'norm_topk_prob': false is not supported in this family");
    if (json_array_size(json_member(config, "mlp_only_layers")) > 0)
        return fail(err, "'mlp_only_layers' is not supported in this family");

    return experts_read_softmax(config, experts, err) &&
           json_read_u32(config, "moe_intermediate_size", 1, WIDTH_MAX, &experts->width, err) &&
           json_read_u32(config, "shared_expert_intermediate_size", 1, WIDTH_MAX,
                         &experts->shared_width, err);
}

static bool read_moe_text(const json_t *config, Shape *shape, Error *err) {
    DenseDefaults defaults = {.kv_head_count = 2, .has_only_experts = true};
    if (!read_common(config, defaults, shape, err)) return false;

    for (uint32_t i = 0; i < shape->layer_count; i++) shape->layers[i].ffn = &experts_block;
    return read_experts(config, &shape->experts, err);
}

/* A multimodal config wraps the text model's, and has the last word on the head. */
static bool read_either_spelling(const Checkpoint *checkpoint, TextReader *read_text, Shape *shape,
                                 Error *err) {
    const json_t *config = checkpoint_config(checkpoint);
    const json_t *text_config = json_member(config, "text_config");

    /* Either spelling of the config is saved with either spelling of the tensors. */
    if (checkpoint_find(checkpoint, MULTIMODAL_PREFIX "norm.weight") ||
        (text_config && !checkpoint_find(checkpoint, "model.norm.weight")))
        shape->prefix = MULTIMODAL_PREFIX;

    if (!text_config) return read_text(config, shape, err);
    if (!config_read_dtype(text_config, &shape->dtype, err) || !read_text(text_config, shape, err))
        return fail_in(err, "text_config");
    return json_read_bool(config, "tie_word_embeddings", &shape->tied_head, err);
}

static bool read_dense(const Checkpoint *checkpoint, Shape *shape, Error *err) {
    return read_either_spelling(checkpoint, read_dense_text, shape, err);
}

static bool read_moe(const Checkpoint *checkpoint, Shape *shape, Error *err) {
    return read_either_spelling(checkpoint, read_moe_text, shape, err);
}

const Family hybrid_families[] = {
    {"qwen3_5", {"Qwen3_5ForConditionalGeneration", "Qwen3_5ForCausalLM"}, read_dense},
    {"qwen3_5_text", {"Qwen3_5ForCausalLM"}, read_dense},
    {"qwen3_5_moe", {"Qwen3_5MoeForConditionalGeneration", "Qwen3_5MoeForCausalLM"}, read_moe},
    {"qwen3_5_moe_text", {"Qwen3_5MoeForCausalLM"}, read_moe},
    {0},
};
