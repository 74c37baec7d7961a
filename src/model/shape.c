#include "model/shape.h"

#include "base/buffer.h"
#include "model/family.h"

static const Family *const families[] = {
    &family_llama, &family_mistral, &family_smollm3, &family_qwen2, &family_qwen3,
};

bool config_require(const json_t *object, const char *key, Error *err) {
    if (json_member(object, key)) return true;
    return fail(err, "'%s' is missing; restore the file from the model's publisher", key);
}

static bool find_family(const json_t *config, const Family **family, Error *err) {
    const json_t *architecture = json_array_get(json_member(config, "architectures"), 0);
    const char *type = "";
    if (!config_require(config, "model_type", err) ||
        !json_read_string(config, "model_type", &type, err))
        return false;

    char storage[256];
    Buffer known = buffer_over(storage, sizeof storage);

    for (size_t i = 0; i < COUNT(families); i++) {
        buffer_format(&known, "%s%s", i > 0 ? ", " : "", families[i]->model_type);
        if (strcmp(type, families[i]->model_type) != 0) continue;

        *family = families[i];
        if (!architecture || text_is(json_text(architecture), families[i]->architecture))
            return true;
        return fail(err, "the architecture '%s' is not supported; choose a %s checkpoint",
                    json_text(architecture).data, families[i]->architecture);
    }

    return fail(err, "the model type '%s' (%s) is not supported; choose one of these families: %s",
                type, architecture ? json_text(architecture).data : "no architecture", known.data);
}

static bool refuse_quantization(const json_t *config, Error *err) {
    const json_t *settings = json_member(config, "quantization_config");
    if (!settings) settings = json_member(config, "quantization");
    if (!settings) return true;

    Text method = json_text(json_member(settings, "quant_method"));
    return fail(err,
                "'quantization_config' (%s) is not supported; choose the model's BF16, F16 or F32 "
                "checkpoint",
                method.length > 0 ? method.data : "no method named");
}

static bool read_dtype(const json_t *config, DType *dtype, Error *err) {
    const char *name = "bfloat16";
    if (!json_read_string(config, "torch_dtype", &name, err) ||
        !json_read_string(config, "dtype", &name, err))
        return false;

    *dtype = DTYPE_BF16;
    if (strcmp(name, "float16") == 0) *dtype = DTYPE_F16;
    if (strcmp(name, "float32") == 0) *dtype = DTYPE_F32;
    return true;
}

bool shape_read(const json_t *config, Shape *shape, Error *err) {
    *shape = (Shape){0};

    if (find_family(config, &shape->family, err) && refuse_quantization(config, err) &&
        read_dtype(config, &shape->dtype, err) && shape->family->read_shape(config, shape, err))
        return true;
    return fail_in(err, "config.json");
}

size_t shape_kv_bytes_per_token(const Shape *shape) {
    return (size_t)shape->layer_count * 2 * shape->kv_head_count * shape->head_dim *
           sizeof(uint16_t);
}
