#include "model/rope.h"

#include <math.h>

#include "model/shape.h"

static bool read_llama3(const json_t *settings, Rope *rope, Error *err) {
    rope->scaling = ROPE_LLAMA3;

    if (!config_require(settings, "factor", err) ||
        !config_require(settings, "low_freq_factor", err) ||
        !config_require(settings, "high_freq_factor", err) ||
        !json_read_float(settings, "low_freq_factor", 1e-6, 1e6, &rope->few_turns, err) ||
        !json_read_float(settings, "high_freq_factor", 1e-6, 1e6, &rope->many_turns, err))
        return false;

    if (rope->many_turns < rope->few_turns)
        return fail(err, "'high_freq_factor' must be at least 'low_freq_factor'");
    return true;
}

static float yarn_amplitude(float factor, float strength) {
    return factor <= 1 ? 1 : 0.1F * strength * logf(factor) + 1;
}

static bool read_yarn(const json_t *settings, uint32_t *context, Rope *rope, Error *err) {
    rope->scaling = ROPE_YARN;
    rope->few_turns = 1;
    rope->many_turns = 32;
    rope->rounds_blend = true;
    if (!json_member(settings, "factor"))
        rope->factor = (float)*context / (float)rope->original_context;

    float strength = 0;
    float shared_strength = 0;
    if (!json_read_float(settings, "beta_slow", 1e-6, 1e6, &rope->few_turns, err) ||
        !json_read_float(settings, "beta_fast", 1e-6, 1e6, &rope->many_turns, err) ||
        !json_read_bool(settings, "truncate", &rope->rounds_blend, err) ||
        !json_read_float(settings, "mscale", 0, 1e3, &strength, err) ||
        !json_read_float(settings, "mscale_all_dim", 0, 1e3, &shared_strength, err))
        return false;

    rope->amplitude = yarn_amplitude(rope->factor, 1);
    if (strength > 0 && shared_strength > 0)
        rope->amplitude =
            yarn_amplitude(rope->factor, strength) / yarn_amplitude(rope->factor, shared_strength);

    /* Qwen's users turn YaRN on without raising max_position_embeddings. */
    double stretched = fmin((double)rope->original_context * rope->factor, CONTEXT_MAX);
    *context = max_u32(*context, (uint32_t)stretched);

    return json_read_float(settings, "attention_factor", 1e-6, 1e3, &rope->amplitude, err);
}

static bool read_scaling(const json_t *settings, uint32_t *context, Rope *rope, Error *err) {
    if (json_member(settings, "full_attention") || json_member(settings, "sliding_attention"))
        return fail(err, "settings for each type of layer are not supported");

    const char *type = "default";
    if (!json_read_string(settings, "type", &type, err) ||
        !json_read_string(settings, "rope_type", &type, err) ||
        !json_read_float(settings, "factor", 1e-3, 1e6, &rope->factor, err))
        return false;

    /* Dynamic scaling only starts past max_position_embeddings, where snug never goes. */
    if (strcmp(type, "default") == 0 || strcmp(type, "dynamic") == 0) return true;
    if (strcmp(type, "llama3") == 0) return read_llama3(settings, rope, err);
    if (strcmp(type, "yarn") == 0) return read_yarn(settings, context, rope, err);
    if (strcmp(type, "linear") != 0)
        return fail(
            err, "the type '%s' is not supported; snug has linear, dynamic, llama3 and yarn", type);

    rope->scaling = ROPE_LINEAR;
    return config_require(settings, "factor", err);
}

/* These may stand at the top of the config or among the scaling settings. */
static bool read_base(const json_t *object, Rope *rope, Error *err) {
    return json_read_float(object, "rope_theta", 1.001, 1e30, &rope->theta, err) &&
           json_read_float(object, "partial_rotary_factor", 0, 1, &rope->rotated_share, err) &&
           json_read_u32(object, "original_max_position_embeddings", 1, CONTEXT_MAX,
                         &rope->original_context, err);
}

bool rope_read(const json_t *config, uint32_t *context, Rope *rope, Error *err) {
    rope->original_context = *context;
    rope->amplitude = 1;
    if (!read_base(config, rope, err)) return false;

    const char *key = json_member(config, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    const json_t *settings = json_member(config, key);
    if (settings && !json_is_object(settings))
        return fail(err, "'%s' must be an object, not %s", key, json_kind(settings));

    if (!read_base(json_member(config, "rope_parameters"), rope, err) ||
        !read_base(settings, rope, err) || !read_scaling(settings, context, rope, err))
        return fail_in(err, "%s", key);
    return true;
}

static double clamp_share(double share) {
    return fmin(fmax(share, 0), 1);
}

/* The dimension pair that makes `turns` turns over the original context. */
static double pair_turning(const Rope *rope, uint32_t head_dim, double turns) {
    return head_dim * log(rope->original_context / (turns * 2 * M_PI)) /
           (2 * log((double)rope->theta));
}

static double yarn_share(const Rope *rope, uint32_t head_dim, uint32_t pair) {
    double first = pair_turning(rope, head_dim, rope->many_turns);
    double last = pair_turning(rope, head_dim, rope->few_turns);

    first = fmax(rope->rounds_blend ? floor(first) : first, 0);
    last = fmin(rope->rounds_blend ? ceil(last) : last, head_dim - 1);
    return clamp_share((pair - first) / (last == first ? 0.001 : last - first));
}

static double llama3_share(const Rope *rope, double frequency) {
    double turns = rope->original_context * frequency / (2 * M_PI);
    return clamp_share((rope->many_turns - turns) / (rope->many_turns - rope->few_turns));
}

float rope_frequency(const Rope *rope, uint32_t head_dim, uint32_t pair) {
    double frequency = pow(rope->theta, -2.0 * pair / head_dim);

    /* How far this pair moves towards frequency / factor. */
    double share = 0;
    switch (rope->scaling) {
    case ROPE_PLAIN: return (float)frequency;
    case ROPE_LINEAR: share = 1; break;
    case ROPE_LLAMA3: share = llama3_share(rope, frequency); break;
    case ROPE_YARN: share = yarn_share(rope, head_dim, pair); break;
    }
    return (float)(frequency * (1 - share) + frequency / rope->factor * share);
}
