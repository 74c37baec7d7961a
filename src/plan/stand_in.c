#include "plan/stand_in.h"

#include "model/block.h"

/* For what a config leaves out. The cache depends on none of these but the context. */
#define USUAL_CONTEXT 4096
#define USUAL_VOCAB 32000
#define USUAL_WIDTH 4096

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The first of `keys` that is a whole number from 1 to `high`. */
static uint32_t first_of(const json_t *config, const char *const *keys, uint32_t high,
                         uint32_t fallback) {
    for (; *keys; keys++) {
        json_int_t value = json_integer_value(json_member(config, *keys));
        if (value >= 1 && value <= high) return (uint32_t)value;
    }
    return fallback;
}

/* False for a model without attention. */
static bool read_heads(const json_t *config, Shape *shape) {
    uint32_t heads =
        first_of(config, KEYS("num_attention_heads", "n_head", "n_heads"), HEADS_MAX, 0);
    shape->head_count = max_u32(heads, 1);

    uint32_t kv_heads = json_is_true(json_member(config, "multi_query")) ? 1 : shape->head_count;
    shape->kv_head_count =
        first_of(config, KEYS("num_key_value_heads", "num_kv_heads", "multi_query_group_num"),
                 HEADS_MAX, kv_heads);

    uint32_t even_share = min_u32(max_u32(shape->width / shape->head_count, 2), HEAD_DIM_MAX);
    shape->head_dim = first_of(config, KEYS("head_dim", "kv_channels"), HEAD_DIM_MAX, even_share);

    /* A latent cache is one vector a token, which here is half key and half value. */
    uint32_t rank = first_of(config, KEYS("kv_lora_rank"), HEAD_DIM_MAX, 0);
    if (rank > 0) {
        shape->kv_head_count = 1;
        shape->head_dim =
            (rank + first_of(config, KEYS("qk_rope_head_dim"), HEAD_DIM_MAX, 0) + 1) / 2;
    }
    return heads > 0;
}

/* A layer with a fixed state keeps nothing for a token, like a window of one. */
static uint32_t layer_window(const json_t *config, uint32_t layer) {
    Text type = json_text(json_array_get(json_member(config, "layer_types"), layer));

    if (text_is(type, "sliding_attention"))
        return first_of(config, KEYS("sliding_window"), CONTEXT_MAX, 0);
    return text_is(type, "linear_attention") || text_is(type, "mamba") || text_is(type, "conv");
}

bool stand_in_read(const json_t *config, Shape *shape) {
    const json_t *text_config = json_member(config, "text_config");
    if (json_is_object(text_config)) config = text_config;

    *shape = (Shape){
        .layer_count = first_of(
            config, KEYS("num_hidden_layers", "n_layer", "n_layers", "num_layers"), LAYERS_MAX, 0),
        .vocab_size =
            first_of(config, KEYS("vocab_size", "padded_vocab_size"), VOCAB_MAX, USUAL_VOCAB),
        .width = first_of(config, KEYS("hidden_size", "n_embd", "d_model"), WIDTH_MAX, USUAL_WIDTH),
        .context_max = first_of(
            config, KEYS("max_position_embeddings", "n_positions", "seq_length", "max_seq_len"),
            CONTEXT_MAX, USUAL_CONTEXT),
    };
    shape->ffn_width = first_of(config, KEYS("intermediate_size"), WIDTH_MAX, 4 * shape->width);
    bool attends = read_heads(config, shape);

    for (uint32_t i = 0; i < shape->layer_count; i++)
        shape->layers[i] = (LayerShape){.mixer = &attention_block,
                                        .ffn = &ffn_block,
                                        .window = attends ? layer_window(config, i) : 1};
    return shape->layer_count > 0;
}
