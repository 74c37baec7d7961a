/* The settings that every architecture spells alike. */
#include "checkpoint/gguf/translation.h"

#define POOLING_NONE 0
#define POOLING_LAST 3

#define NOT_SUPPORTED "has a value that is not supported; choose another model"

static void translate_sizes(Translation *translation) {
    uint32_t width = setting_size(translation, "embedding_length");
    uint32_t heads = setting_size(translation, "attention.head_count");
    uint32_t speculating = setting_size_or(translation, "nextn_predict_layers", 0);
    translation->layer_count =
        (uint32_t)sub_sat(setting_size(translation, "block_count"), speculating);

    translation_put_size(translation, "num_hidden_layers", translation->layer_count);
    translation_put_size(translation, "num_nextn_predict_layers", speculating);
    translation_put_size(translation, "hidden_size", width);
    translation_put_size(translation, "num_attention_heads", heads);
    translation_put_size(translation, "num_key_value_heads",
                         setting_size_or(translation, "attention.head_count_kv", heads));
    translation_put_size(translation, "head_dim",
                         setting_size_or(translation, "attention.key_length", width / heads));
    translation_put_size(translation, "max_position_embeddings",
                         setting_size(translation, "context_length"));

    setting_copy(translation, "feed_forward_length", translation->config, "intermediate_size");
    setting_copy(translation, "attention.layer_norm_rms_epsilon", translation->config,
                 "rms_norm_eps");
    setting_copy(translation, "attention.causal", translation->config, "is_causal");
}

/* The metadata leaves these to be told from the tensors. */
static void translate_tensor_facts(Translation *translation) {
    const StoredTensor *embedding = tensor_table_find(translation->stored, "token_embd.weight");
    translation_put(translation, "vocab_size", json_integer((json_int_t)embedding->shape[0]));

    translation_put(translation, "tie_word_embeddings",
                    json_boolean(!translation_has_tensor(translation, "output.weight")));
    translation_put(translation, "attention_bias",
                    json_boolean(translation_has_tensor(translation, "blk.0.attn_output.bias")));
    translation_put(translation, "mlp_bias",
                    json_boolean(translation_has_tensor(translation, "blk.0.ffn_down.bias")));
}

static void translate_rope(Translation *translation) {
    static const char *const names[][2] = {
        {"rope.freq_base", "rope_theta"},
        {"rope.scale_linear", "factor"},
        {"rope.scaling.factor", "factor"},
        {"rope.scaling.type", "rope_type"},
        {"rope.scaling.original_context_length", "original_max_position_embeddings"},
        {"rope.scaling.yarn_attn_factor", "attention_factor"},
        {"rope.scaling.yarn_beta_fast", "beta_fast"},
        {"rope.scaling.yarn_beta_slow", "beta_slow"},
        {"rope.scaling.yarn_truncate", "truncate"},
    };
    json_t *rope = translation->rope;

    translation_put_in(translation, rope, "rope_theta", json_real(1e4));
    for (size_t i = 0; i < COUNT(names); i++)
        setting_copy(translation, names[i][0], rope, names[i][1]);

    /* A factor of 0 is none, and one without a type is linear. */
    const json_t *type = json_member(rope, "rope_type");
    if (json_number_value(json_member(rope, "factor")) == 0 || text_is(json_text(type), "none")) {
        json_object_del(rope, "factor");
        if (!text_is(json_text(type), "longrope")) json_object_del(rope, "rope_type");
    } else if (!type) {
        translation_put_in(translation, rope, "rope_type", json_string("linear"));
    }

    double head_dim = json_number_value(json_member(translation->config, "head_dim"));
    uint32_t rotated = setting_size_or(translation, "rope.dimension_count", 0);

    /* Half a dimension more keeps the product from rounding down. */
    if (rotated > 0 && rotated < head_dim)
        translation_put_in(translation, rope, "partial_rotary_factor",
                           json_real((rotated + 0.5) / head_dim));
}

static void translate_purpose(Translation *translation) {
    uint32_t pooling = setting_size_or(translation, "pooling_type", POOLING_NONE);

    if (pooling == POOLING_LAST)
        translation_put(translation, "gguf_embeds", json_true());
    else if (pooling != POOLING_NONE)
        setting_refuse(translation, "pooling_type",
                       "is not that of the last token; choose another embedding model");

    if (json_number_value(setting_find(translation, "attention.scale")) != 0)
        setting_refuse(translation, "attention.scale", NOT_SUPPORTED);
}

static void translate_generation(Translation *translation) {
    static const char *const endings[] = {
        "tokenizer.ggml.eos_token_id",
        "tokenizer.ggml.eot_token_id",
        "tokenizer.ggml.eom_token_id",
    };
    const json_t *metadata = translation->metadata;

    json_t *ids = json_array();
    for (size_t i = 0; i < COUNT(endings); i++)
        json_array_append(ids, json_member(metadata, endings[i]));
    json_array_extend(ids, json_member(metadata, GGUF_ENDING_TOKENS));
    translation_put(translation, "eos_token_id", ids);

    translation_put(translation, "gguf_sampling",
                    json_pack("{s:O*, s:O*, s:O*, s:O*, s:O*}", "temperature",
                              json_member(metadata, "general.sampling.temp"), "top_k",
                              json_member(metadata, "general.sampling.top_k"), "top_p",
                              json_member(metadata, "general.sampling.top_p"), "min_p",
                              json_member(metadata, "general.sampling.min_p"), "repetition_penalty",
                              json_member(metadata, "general.sampling.penalty_repeat")));

    translation_put(translation, "gguf_tokenizer",
                    json_pack("{s:O*, s:O*}", "model",
                              json_member(metadata, "tokenizer.ggml.model"), "pre",
                              json_member(metadata, "tokenizer.ggml.pre")));
}

json_t *gguf_config(const Architecture *architecture, const json_t *metadata,
                    const TensorTable *stored, Error *err) {
    if (!tensor_table_find(stored, "token_embd.weight")) {
        error_set(err, ERROR_FAILED,
                  "it has no 'token_embd.weight', so it is not a whole model; name the model's "
                  "own file, and not an adapter or a vocabulary");
        return NULL;
    }

    json_t *config =
        json_pack("{s:s, s:{}}", "model_type", architecture->model_type, "rope_parameters");
    Translation translation = {
        .architecture = architecture,
        .metadata = metadata,
        .stored = stored,
        .config = config,
        .rope = json_member(config, "rope_parameters"),
        .err = err,
    };

    translate_sizes(&translation);
    translate_tensor_facts(&translation);
    translate_rope(&translation);
    translate_purpose(&translation);
    translate_generation(&translation);
    if (architecture->translate_own) architecture->translate_own(&translation);
    if (!translation.failed) return config;

    json_decref(config);
    return NULL;
}
