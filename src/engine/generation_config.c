#include "engine/generation_config.h"

#include <math.h>

#include "base/file.h"

#define FILE_BYTES_MAX (1 * MIB)

bool generation_config_add_eos(GenerationConfig *generation, uint32_t token, Error *err) {
    for (uint32_t i = 0; i < generation->eos_count; i++)
        if (generation->eos[i] == token) return true;

    if (generation->eos_count == EOS_TOKENS_MAX)
        return fail(err, "'eos_token_id' has more than %d ids; shorten it", EOS_TOKENS_MAX);
    generation->eos[generation->eos_count++] = token;
    return true;
}

static bool read_eos(GenerationConfig *generation, const json_t *config, Error *err) {
    const json_t *value = json_member(config, "eos_token_id");
    if (!value) return true;

    size_t count = json_is_array(value) ? json_array_size(value) : 1;
    for (size_t i = 0; i < count; i++) {
        const json_t *id = json_is_array(value) ? json_array_get(value, i) : value;
        double token = json_number_value(id);
        if (!json_is_number(id) || token != floor(token))
            return fail(err, "'eos_token_id' must be an id or a list of ids");

        /* Some configs write -1 for none. */
        if (token < 0 || token > UINT32_MAX) continue;
        if (!generation_config_add_eos(generation, (uint32_t)token, err)) return false;
    }
    return true;
}

static bool read_sampling(Sampling *sampling, const json_t *config, Error *err) {
    bool samples = true;
    bool top_k_is_off = json_number_value(json_member(config, "top_k")) == -1;

    if (!json_read_bool(config, "do_sample", &samples, err) ||
        !json_read_float(config, "temperature", 0, 100, &sampling->temperature, err) ||
        !(top_k_is_off || json_read_u32(config, "top_k", 0, UINT32_MAX, &sampling->top_k, err)) ||
        !json_read_float(config, "top_p", 0, 1, &sampling->top_p, err) ||
        !json_read_float(config, "min_p", 0, 1, &sampling->min_p, err) ||
        !json_read_float(config, "repetition_penalty", 0.01, 100, &sampling->repetition_penalty,
                         err))
        return false;

    if (!samples) sampling->temperature = 0;
    return true;
}

bool generation_config_load(GenerationConfig *generation, const json_t *model_config,
                            const char *path, Arena workspace, Error *err) {
    *generation = (GenerationConfig){.sampling = SAMPLING_PLAIN};
    if (!read_eos(generation, model_config, err) ||
        !read_eos(generation, json_member(model_config, "text_config"), err))
        return fail_in(err, "config.json");

    const json_t *in_gguf = json_member(model_config, "gguf_sampling");
    if (!read_sampling(&generation->sampling, in_gguf, err))
        return fail_in(err, "'general.sampling'");
    if (!path) return true;

    Text text;
    if (!file_read(path, FILE_BYTES_MAX, &workspace, &text, err)) return false;

    const json_t *config = json_parse(text, &workspace, err);
    if (config && !json_is_object(config)) error_set(err, ERROR_FAILED, "it is not a JSON object");

    if (json_is_object(config) && read_eos(generation, config, err) &&
        read_sampling(&generation->sampling, config, err))
        return true;
    return fail(err, "%s: %s; mend the file or remove it", path, err->message);
}
