#include "model/quantization.h"

#include <strings.h>

#define INT4_GROUP_DEFAULT 128

static bool refuse(const char *key, const char *value, Error *err) {
    return fail(err, "'%s' is '%.100s', which is not supported; " CHOOSE_FORMAT, key, value);
}

/* A setting that snug knows one value of, which is also its default. */
static bool expect(const json_t *settings, const char *key, const char *known, Error *err) {
    const char *value = known;
    if (!json_read_string(settings, key, &value, err)) return false;
    return strcasecmp(value, known) == 0 || refuse(key, value, err);
}

static bool check_block(const json_t *settings, const char *key, Error *err) {
    const json_t *block = json_member(settings, key);

    if (json_array_size(block) == 2 && json_integer_value(json_array_get(block, 0)) == FP8_BLOCK &&
        json_integer_value(json_array_get(block, 1)) == FP8_BLOCK)
        return true;
    return fail(err, "'%s' is not [128, 128], the only block that is supported; " CHOOSE_FORMAT,
                key);
}

static bool read_fbgemm(const json_t *settings, Quantization *quantization, Error *err) {
    (void)settings;
    (void)err;
    quantization->encoding = ENCODING_FP8_ROWS;
    return true;
}

static bool read_fp8(const json_t *settings, Quantization *quantization, Error *err) {
    bool has_blocks = json_member(settings, "weight_block_size");
    quantization->encoding = has_blocks ? ENCODING_FP8_BLOCKS : ENCODING_FP8_ROWS;

    return expect(settings, "fmt", "e4m3", err) &&
           (!has_blocks || check_block(settings, "weight_block_size", err));
}

static bool read_mxfp4(const json_t *settings, Quantization *quantization, Error *err) {
    (void)settings;
    (void)err;
    quantization->encoding = ENCODING_MXFP4;
    return true;
}

static bool read_modelopt(const json_t *settings, Quantization *quantization, Error *err) {
    const char *algorithm = "";
    if (!json_read_string(settings, "quant_algo", &algorithm, err)) return false;

    if (strcmp(algorithm, "NVFP4") == 0)
        quantization->encoding = ENCODING_NVFP4;
    else if (strcmp(algorithm, "FP8") == 0)
        quantization->encoding = ENCODING_FP8_ROWS;
    else
        return refuse("quant_algo", algorithm, err);
    return true;
}

/* The "weights" of one of compressed-tensors' groups. */
static bool read_scheme(const json_t *scheme, Encoding *encoding, Error *err) {
    const char *type = "int";
    const char *strategy = "tensor";
    uint32_t bits = 8;
    bool symmetric = true;

    if (!json_read_string(scheme, "type", &type, err) ||
        !json_read_string(scheme, "strategy", &strategy, err) ||
        !json_read_u32(scheme, "num_bits", 1, 32, &bits, err) ||
        !json_read_bool(scheme, "symmetric", &symmetric, err))
        return false;

    bool is_float = symmetric && strcmp(type, "float") == 0;
    json_int_t group = json_integer_value(json_member(scheme, "group_size"));

    if (is_float && bits == 8 && strcmp(strategy, "block") == 0) {
        *encoding = ENCODING_FP8_BLOCKS;
        return check_block(scheme, "block_structure", err);
    }

    if (is_float && bits == 8 && (!strcmp(strategy, "tensor") || !strcmp(strategy, "channel")))
        *encoding = ENCODING_FP8_ROWS;
    else if (is_float && bits == 4 && group == NVFP4_GROUP && !strcmp(strategy, "tensor_group"))
        *encoding = ENCODING_NVFP4;
    else
        return fail(err,
                    "compressed-tensors weights of %s%u-bit %.40s by %.40s are not "
                    "supported; " CHOOSE_FORMAT,
                    symmetric ? "" : "asymmetric ", bits, type, strategy);
    return true;
}

/* Where groups differ, an estimate takes the last. */
static bool read_compressed_tensors(const json_t *settings, Quantization *quantization,
                                    Error *err) {
    if (json_object_size(json_member(settings, "transform_config")) > 0)
        return fail(err, "'transform_config' is not supported; " CHOOSE_FORMAT);
    if (!expect(json_member(settings, "sparsity_config"), "format", "dense", err))
        return fail_in(err, "'sparsity_config'");

    json_t *groups = json_member(settings, "config_groups");
    const char *name;
    json_t *group;

    json_object_foreach (groups, name, group) {
        const json_t *scheme = json_member(group, "weights");
        if (scheme && !read_scheme(scheme, &quantization->encoding, err))
            return fail_in(err, "'%.100s'", name);
    }
    return true;
}

static bool read_int4(const json_t *settings, Quantization *quantization, Error *err) {
    uint32_t bits = 4;
    if (!json_read_u32(settings, "bits", 1, 32, &bits, err)) return false;
    if (bits != 4)
        return fail(err, "%s with %u bits is not supported; " CHOOSE_FORMAT,
                    quantization->unservable, bits);

    quantization->encoding = ENCODING_INT4_GROUPS;
    if (json_integer_value(json_member(settings, "group_size")) == -1) return true;

    quantization->group = INT4_GROUP_DEFAULT;
    return json_read_u32(settings, "group_size", 1, UINT16_MAX, &quantization->group, err);
}

static bool read_awq(const json_t *settings, Quantization *quantization, Error *err) {
    quantization->unservable = "AWQ";
    return expect(settings, "version", "gemm", err) && read_int4(settings, quantization, err);
}

static bool read_gptq(const json_t *settings, Quantization *quantization, Error *err) {
    quantization->unservable = "GPTQ";
    quantization->packs_columns = true;
    return read_int4(settings, quantization, err);
}

static const struct {
    const char *name;
    bool (*read)(const json_t *settings, Quantization *quantization, Error *err);
} methods[] = {
    {"fbgemm_fp8", read_fbgemm},
    {"fp8", read_fp8},
    {"compressed-tensors", read_compressed_tensors},
    {"mxfp4", read_mxfp4},
    {"modelopt", read_modelopt},
    {"awq", read_awq},
    {"gptq", read_gptq},
};

static bool read_settings(const json_t *settings, Quantization *quantization, Error *err) {
    static const char *const lists[] = {"modules_to_not_convert", "ignore", "exclude_modules"};

    for (size_t i = 0; i < COUNT(lists); i++) {
        quantization->ignored[i] = json_member(settings, lists[i]);
        if (!quantization_check_ignored(quantization->ignored[i], err))
            return fail_in(err, "'%s'", lists[i]);
    }

    /* Early versions of ModelOpt name only their algorithm. */
    const char *method = json_member(settings, "quant_algo") ? "modelopt" : NULL;
    if (!json_read_string(settings, "quant_method", &method, err)) return false;
    if (!method) return fail(err, "no 'quant_method' is named; " CHOOSE_FORMAT);

    for (size_t i = 0; i < COUNT(methods); i++)
        if (strcmp(methods[i].name, method) == 0)
            return methods[i].read(settings, quantization, err);
    return refuse("quant_method", method, err);
}

bool quantization_read(const json_t *config, Quantization *quantization, Error *err) {
    *quantization = (Quantization){0};

    const json_t *settings = json_member(config, "quantization_config");
    if (!settings)
        settings = json_member(json_member(config, "text_config"), "quantization_config");
    if (!settings) settings = json_member(config, "quantization");

    return !settings || read_settings(settings, quantization, err) ||
           fail_in(err, "'quantization_config'");
}
