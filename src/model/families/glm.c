/* GLM-5 and GLM-5.2: DeepSeek-V3 with sparse attention. Only some layers may have an indexer, and
 * the others see the positions that the last one chose. */
#include "model/families/latent.h"

_Static_assert(CONTEXT_MAX <= 1U << 24, "chosen positions are kept as floats");

static bool read_indexer(const json_t *config, LatentShape *latent, Error *err) {
    IndexerSizes *sizes = &latent->indexer;

    if (!json_read_u32(config, "index_n_heads", 1, HEADS_MAX, &sizes->head_count, err) ||
        !json_read_u32(config, "index_head_dim", 2, HEAD_DIM_MAX, &sizes->head_dim, err) ||
        !json_read_u32(config, "index_topk", 1, CONTEXT_MAX, &sizes->top_k, err))
        return false;

    if (sizes->head_dim % 2 != 0 || sizes->head_dim < latent->sizes.rope_dim)
        return fail(err, "'index_head_dim' is %u, and must be even and at least 'qk_rope_head_dim'",
                    sizes->head_dim);
    if (latent->query_rank == 0)
        return fail(err, "'q_lora_rank' is null, and the indexer needs it");
    return true;
}

/* A setting that gives each layer one of two names. */
typedef struct LayerList {
    const char *key;
    const char *yes;
    const char *no;
} LayerList;

/* Leaves `is_yes` as it was if the config has no such list. */
static bool read_list(const json_t *config, LayerList list, uint32_t layer_count, bool *is_yes,
                      Error *err) {
    const json_t *names = json_member(config, list.key);
    if (!names) return true;
    if (json_array_size(names) != layer_count)
        return fail(err, "'%s' must list all %u layers", list.key, layer_count);

    for (uint32_t i = 0; i < layer_count; i++) {
        Text name = json_text(json_array_get(names, i));
        is_yes[i] = text_is(name, list.yes);

        if (!is_yes[i] && !text_is(name, list.no))
            return fail(err, "'%s' has '%s', and only '%s' and '%s' are supported", list.key,
                        name.data, list.yes, list.no);
    }
    return true;
}

static bool read_letters(Text letters, uint32_t layer_count, bool *indexes, Error *err) {
    if (letters.length != layer_count || strspn(letters.data, "FS") != layer_count)
        return fail(err, "'index_topk_pattern' must have an F or an S for each of the %u layers",
                    layer_count);

    for (uint32_t i = 0; i < layer_count; i++) indexes[i] = letters.data[i] == 'F';
    return true;
}

static bool read_period(const json_t *config, uint32_t layer_count, bool *indexes, Error *err) {
    uint32_t period = 1;
    uint32_t offset = 2;
    if (!json_read_u32(config, "index_topk_freq", 0, INT32_MAX, &period, err) ||
        !json_read_u32(config, "index_skip_topk_offset", 0, INT32_MAX, &offset, err))
        return false;

    for (uint32_t i = 0; i < layer_count; i++)
        indexes[i] = sub_sat(i + 1, offset) % max_u32(period, 1) == 0;
    return true;
}

/* Three ways to say which layers index, each overruling the next. */
static bool read_indexes(const json_t *config, uint32_t layer_count, bool *indexes, Error *err) {
    const json_t *pattern = json_member(config, "index_topk_pattern");
    const char *key = json_member(config, "indexer_types") ? "indexer_types" : "index_topk_pattern";
    const json_t *setting = json_member(config, key);

    if (!setting) return read_period(config, layer_count, indexes, err);
    if (setting == pattern && json_is_string(pattern))
        return read_letters(json_text(pattern), layer_count, indexes, err);
    return read_list(config, (LayerList){key, "full", "shared"}, layer_count, indexes, err);
}

static bool read_layers(const json_t *config, Shape *shape, Error *err) {
    LayerList mixers = {"layer_types", "indexed_attention", "deepseek_sparse_attention"};
    LayerList ffns = {"mlp_layer_types", "sparse", "dense"};
    uint32_t count = shape->layer_count;

    bool either_spelling[LAYERS_MAX];
    bool indexes[LAYERS_MAX] = {0};
    bool has_experts[LAYERS_MAX];
    for (uint32_t i = 0; i < count; i++) has_experts[i] = shape->layers[i].ffn == &experts_block;

    if (!read_list(config, mixers, count, either_spelling, err) ||
        !read_list(config, ffns, count, has_experts, err) ||
        !read_indexes(config, count, indexes, err))
        return false;
    if (!indexes[0])
        return fail(err, "the first layer has no indexer; 'indexer_types' must start with 'full'");

    for (uint32_t i = 0; i < count; i++) {
        shape->layers[i].indexes = indexes[i];
        shape->layers[i].ffn = has_experts[i] ? &experts_block : &ffn_block;
    }
    return true;
}

/* For settings that transformers ignores, and whose other value would mean another model. */
static bool check_fixed(const json_t *config, const char *key, bool fixed, Error *err) {
    bool value = fixed;
    if (!json_read_bool(config, key, &value, err)) return false;

    if (value == fixed) return true;
    return fail(err, "'%s': %s is not supported for this model", key, value ? "true" : "false");
}

bool glm_read_shape(const Checkpoint *checkpoint, Shape *shape, Error *err) {
    const json_t *config = checkpoint_config(checkpoint);
    DenseDefaults defaults = {.context = 202752, .rope_theta = 1e4F, .norm_epsilon = 1e-5F};

    shape->latent = (LatentShape){
        .sizes = {.rank = 512, .key_dim = 192, .rope_dim = 64, .value_dim = 256},
        .query_rank = 2048,
        .interleaves = true,
        .indexer = {.head_count = 32, .head_dim = 128, .top_k = 2048},
    };
    shape->experts = (ExpertShape){
        .routing = {.expert_count = 256,
                    .chosen_count = 8,
                    .normalizes = true,
                    .scale = 2.5F,
                    .group_count = 1,
                    .kept_group_count = 1},
        .width = 2048,
    };

    return json_read_u32(config, "num_experts", 1, EXPERTS_MAX,
                         &shape->experts.routing.expert_count, err) &&
           latent_read_shape(config, defaults, shape, err) &&
           read_indexer(config, &shape->latent, err) && read_layers(config, shape, err) &&
           check_fixed(config, "rope_interleave", true, err) &&
           check_fixed(config, "indexer_rope_interleave", true, err) &&
           check_fixed(config, "mlp_bias", false, err);
}
