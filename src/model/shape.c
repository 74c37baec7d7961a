#include "model/shape.h"

#include "base/buffer.h"
#include "model/block.h"
#include "model/family.h"

/* Each ends with a family that has no name. */
static const Family *const family_lists[] = {
    llama_families, qwen_families, moe_families, latent_families, hybrid_families,
};

bool config_require(const json_t *object, const char *key, Error *err) {
    if (json_member(object, key)) return true;
    return fail(err, "'%s' is missing; restore the file from the model's publisher", key);
}

static bool check_architecture(const Family *family, const json_t *architecture, Error *err) {
    if (!architecture) return true;

    for (size_t i = 0; i < COUNT(family->architectures) && family->architectures[i]; i++)
        if (text_is(json_text(architecture), family->architectures[i])) return true;

    return fail(err, "the architecture '%s' is not supported; choose a %s checkpoint",
                json_text(architecture).data, family->architectures[0]);
}

const Family *family_find(const json_t *config, Error *err) {
    const json_t *architecture = json_array_get(json_member(config, "architectures"), 0);
    const char *type = "";
    if (!config_require(config, "model_type", err) ||
        !json_read_string(config, "model_type", &type, err))
        return NULL;

    char storage[512];
    Buffer known = buffer_over(storage, sizeof storage);

    for (size_t i = 0; i < COUNT(family_lists); i++) {
        for (const Family *family = family_lists[i]; family->model_type; family++) {
            if (strcmp(type, family->model_type) == 0)
                return check_architecture(family, architecture, err) ? family : NULL;
            buffer_format(&known, "%s%s", known.length > 0 ? ", " : "", family->model_type);
        }
    }

    error_set(err, ERROR_FAILED,
              "the model type '%s' (%s) is not supported; choose one of these families: %s", type,
              architecture ? json_text(architecture).data : "no architecture", known.data);
    return NULL;
}

bool config_read_dtype(const json_t *config, DType *dtype, Error *err) {
    const char *name = "";
    if (!json_read_string(config, "torch_dtype", &name, err) ||
        !json_read_string(config, "dtype", &name, err))
        return false;

    if (strcmp(name, "bfloat16") == 0) *dtype = DTYPE_BF16;
    if (strcmp(name, "float16") == 0) *dtype = DTYPE_F16;
    if (strcmp(name, "float32") == 0) *dtype = DTYPE_F32;
    return true;
}

/* A base model's tensors lack the "model." that a language model's have, and it has no head. */
static void find_tensor_names(const Checkpoint *checkpoint, Shape *shape) {
    if (!checkpoint_find(checkpoint, "embed_tokens.weight")) return;

    shape->prefix = "";
    shape->embeds = true;
}

static uint32_t find_block_width(const Checkpoint *checkpoint) {
    if (!checkpoint_gguf_name(checkpoint)) return FP8_BLOCK;

    uint32_t width = block_formats[BLOCK_Q8_0].weights;
    for (size_t i = 0; i < checkpoint_tensor_count(checkpoint); i++)
        width = max_u32(width, block_formats[checkpoint_tensor_at(checkpoint, i)->block].weights);
    return width;
}

static bool check_expert_total(const Shape *shape, Error *err) {
    uint32_t total = 0;
    for (uint32_t i = 0; i < shape->layer_count; i++)
        if (shape->layers[i].ffn == &experts_block) total += shape->experts.routing.expert_count;

    if (total <= MODEL_EXPERTS_MAX) return true;
    return fail(err,
                "its layers hold %u experts in all, and snug runs at most %u; check "
                "'num_hidden_layers' and the number of experts",
                total, MODEL_EXPERTS_MAX);
}

bool shape_read(const Checkpoint *checkpoint, Shape *shape, Error *err) {
    const json_t *config = checkpoint_config(checkpoint);
    *shape = (Shape){.family = family_find(config, err), .dtype = DTYPE_BF16, .prefix = "model."};

    if (!shape->family || !quantization_read(config, &shape->quantization, err) ||
        !config_read_dtype(config, &shape->dtype, err) ||
        !shape->family->read_shape(checkpoint, shape, err) || !check_expert_total(shape, err))
        return fail_in(err, "%s", checkpoint_config_name(checkpoint));

    find_tensor_names(checkpoint, shape);
    shape->block_width = find_block_width(checkpoint);
    return true;
}

CacheNeed shape_cache_need(const Shape *shape, bool is_fp8) {
    CacheNeed total = {0};

    for (uint32_t i = 0; i < shape->layer_count; i++) {
        CacheNeed need = shape->layers[i].mixer->cache_need(shape, i, is_fp8 ? 1 : 2);
        total.token_bytes += need.token_bytes;
        total.sequence_bytes = add_sat(total.sequence_bytes, need.sequence_bytes);
    }
    return total;
}
