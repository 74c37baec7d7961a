#include <stdio.h>

#include "base/buffer.h"
#include "checkpoint/gguf/translation.h"

#define GATING_SIGMOID 2

static void translate_expert_counts(Translation *translation) {
    translation_put_size(translation, "num_local_experts",
                         setting_size(translation, "expert_count"));
    translation_put_size(translation, "num_experts_per_tok",
                         setting_size(translation, "expert_used_count"));
}

static void translate_experts(Translation *translation) {
    translate_expert_counts(translation);
    translation_put_size(translation, "moe_intermediate_size",
                         setting_size(translation, "expert_feed_forward_length"));
}

/* Mistral and Mixtral are "llama" too. */
static void translate_llama(Translation *translation) {
    if (setting_size_or(translation, "expert_count", 0) == 0) return;

    translation_put(translation, "model_type", json_string("mixtral"));
    translate_expert_counts(translation);
}

static void translate_smollm3(Translation *translation) {
    const json_t *flags = setting_find(translation, "attention.rope_pattern");
    if (!json_is_array(flags)) return;

    json_t *rotating = json_array();
    for (size_t i = 0; i < json_array_size(flags); i++)
        json_array_append_new(rotating, json_integer(json_is_true(json_array_get(flags, i))));
    translation_put(translation, "no_rope_layers", rotating);
}

static void translate_qwen3_moe(Translation *translation) {
    translate_experts(translation);
    translation_put(translation, "norm_topk_prob", json_true());

    json_t *dense_layers = json_array();
    for (uint32_t i = 0; i < min_size(translation->layer_count, translation->stored->count); i++) {
        char name[64];
        snprintf(name, sizeof name, "blk.%u.ffn_down.weight", i);
        if (translation_has_tensor(translation, name))
            json_array_append_new(dense_layers, json_integer(i));
    }
    translation_put(translation, "mlp_only_layers", dense_layers);
}

static void translate_gpt_oss(Translation *translation) {
    translate_expert_counts(translation);
    translation_put_size(translation, "intermediate_size",
                         setting_size(translation, "expert_feed_forward_length"));
    translation_put_size(translation, "sliding_window",
                         setting_size(translation, "attention.sliding_window"));

    /* Most files are older than this key, and the model was trained without truncation. */
    if (!json_member(translation->rope, "truncate"))
        translation_put_in(translation, translation->rope, "truncate", json_false());
}

static void translate_qwen3_5(Translation *translation) {
    uint32_t value_heads = setting_size(translation, "ssm.time_step_rank");

    translation_put_size(translation, "linear_num_value_heads", value_heads);
    translation_put_size(translation, "linear_value_head_dim",
                         setting_size(translation, "ssm.inner_size") / value_heads);
    translation_put_size(translation, "linear_num_key_heads",
                         setting_size(translation, "ssm.group_count"));
    translation_put_size(translation, "linear_key_head_dim",
                         setting_size(translation, "ssm.state_size"));
    translation_put_size(translation, "linear_conv_kernel_dim",
                         setting_size(translation, "ssm.conv_kernel"));

    /* The converter reorders the value heads, which in the output's columns cannot be undone: one
     * block there holds two of them. */
    translation_put(translation, "gguf_tiles_value_heads", json_true());

    if (!json_member(translation->rope, "partial_rotary_factor"))
        translation_put_in(translation, translation->rope, "partial_rotary_factor", json_real(1));

    setting_copy(translation, "full_attention_interval", translation->config,
                 "full_attention_interval");
    setting_copy_layers(translation, "attention.recurrent_layers", "layer_types",
                        "linear_attention", "full_attention");
}

static void translate_qwen3_5_moe(Translation *translation) {
    translate_qwen3_5(translation);
    translate_experts(translation);
    translation_put_size(translation, "shared_expert_intermediate_size",
                         setting_size(translation, "expert_shared_feed_forward_length"));
}

/* Files from before the "_mla" keys give the heads' own sizes under the plain ones. */
static void translate_latent_attention(Translation *translation) {
    bool has_own_keys = setting_find(translation, "attention.key_length_mla");
    const char *key_key = has_own_keys ? "attention.key_length_mla" : "attention.key_length";
    const char *value_key = has_own_keys ? "attention.value_length_mla" : "attention.value_length";
    uint32_t rope_dim = setting_size(translation, "rope.dimension_count");
    uint32_t query_rank = setting_size_or(translation, "attention.q_lora_rank", 0);

    translation_put_size(translation, "qk_rope_head_dim", rope_dim);
    translation_put_size(translation, "qk_nope_head_dim",
                         (uint32_t)sub_sat(setting_size(translation, key_key), rope_dim));
    translation_put_size(translation, "v_head_dim", setting_size(translation, value_key));
    translation_put_size(translation, "kv_lora_rank",
                         setting_size(translation, "attention.kv_lora_rank"));
    translation_put(translation, "q_lora_rank",
                    query_rank > 0 ? json_integer(query_rank) : json_null());

    json_object_del(translation->config, "head_dim");
    json_object_del(translation->rope, "partial_rotary_factor");

    /* Stored as a tenth of "mscale_all_dim", which "mscale" equals in every release. */
    double strength =
        10 * json_number_value(setting_find(translation, "rope.scaling.yarn_log_multiplier"));
    translation_put_in(translation, translation->rope, "mscale", json_real(strength));
    translation_put_in(translation, translation->rope, "mscale_all_dim", json_real(strength));
}

static void translate_deepseek(Translation *translation) {
    uint32_t dense_count = setting_size_or(translation, "leading_dense_block_count", 0);
    translate_latent_attention(translation);
    translate_experts(translation);

    translation_put_size(translation, "first_k_dense_replace", dense_count);
    translation_put_size(translation, "n_shared_experts",
                         setting_size_or(translation, "expert_shared_count", 0));
    translation_put_size(translation, "n_group",
                         setting_size_or(translation, "expert_group_count", 1));
    translation_put_size(translation, "topk_group",
                         setting_size_or(translation, "expert_group_used_count", 1));

    translation_put(translation, "norm_topk_prob", json_false());
    translation_put(translation, "routed_scaling_factor", json_real(1));
    setting_copy(translation, "expert_weights_norm", translation->config, "norm_topk_prob");
    setting_copy(translation, "expert_weights_scale", translation->config, "routed_scaling_factor");

    /* Where the key is left out, only sigmoid routing has a bias. */
    char bias[64];
    snprintf(bias, sizeof bias, "blk.%u.exp_probs_b.bias", dense_count);
    uint32_t usual = translation_has_tensor(translation, bias) ? GATING_SIGMOID : 0;

    if (setting_size_or(translation, "expert_gating_func", usual) != GATING_SIGMOID)
        setting_refuse(translation, "expert_gating_func",
                       "is not the sigmoid, as in DeepSeek-V2; choose V3 or a later model");
}

static void translate_glm(Translation *translation) {
    translate_deepseek(translation);

    translation_put_size(translation, "index_n_heads",
                         setting_size(translation, "attention.indexer.head_count"));
    translation_put_size(translation, "index_head_dim",
                         setting_size(translation, "attention.indexer.key_length"));
    translation_put_size(translation, "index_topk",
                         setting_size(translation, "attention.indexer.top_k"));
    setting_copy_layers(translation, "attention.indexer.types", "indexer_types", "full", "shared");

    /* Early files of GLM-5.2 lack that list, and are told from GLM-5's by their context. */
    if (setting_size(translation, "context_length") >= 1U << 20) {
        translation_put_size(translation, "index_topk_freq", 4);
        translation_put_size(translation, "index_skip_topk_offset", 3);
    }
}

static const Architecture architectures[] = {
    {"llama", "llama", translate_llama, .pairs_heads = true},
    {"smollm3", "smollm3", translate_smollm3, .pairs_heads = true},
    {"qwen2", "qwen2", .translate_own = NULL},
    {"qwen3", "qwen3", .translate_own = NULL},
    {"qwen3moe", "qwen3_moe", .translate_own = translate_qwen3_moe},
    {"qwen35", "qwen3_5_text", translate_qwen3_5, .folds_norms = true},
    {"qwen35moe", "qwen3_5_moe_text", translate_qwen3_5_moe, .folds_norms = true},
    {"gpt-oss", "gpt_oss", .translate_own = translate_gpt_oss},
    {"deepseek2", "deepseek_v3", .translate_own = translate_deepseek},
    {"glm-dsa", "glm_moe_dsa", .translate_own = translate_glm},
};

const Architecture *gguf_architecture(const json_t *metadata, Error *err) {
    Text name = json_text(json_member(metadata, "general.architecture"));
    char storage[256];
    Buffer known = buffer_over(storage, sizeof storage);

    for (size_t i = 0; i < COUNT(architectures); i++) {
        if (text_is(name, architectures[i].name)) return &architectures[i];
        buffer_format(&known, "%s%s", i > 0 ? ", " : "", architectures[i].name);
    }

    error_set(err, ERROR_FAILED,
              "the architecture '%s' is not supported; choose a model of one of these: %s",
              name.data, known.data);
    return NULL;
}
