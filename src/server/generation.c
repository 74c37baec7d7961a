#include "server/generation.h"

#include <math.h>
#include <stdlib.h>

#include "base/os.h"
#include "server/unsupported.h"

#define STOP_STRINGS_MAX 64
#define STOP_STRING_BYTES_MAX 1024
#define STOP_TOKENS_MAX 1024
#define BIAS_MAX 100

static bool is_minus_one(const json_t *value) {
    return json_is_number(value) && json_number_value(value) == -1;
}

static bool read_top_k(const json_t *body, uint32_t *top_k, Error *err) {
    if (!is_minus_one(json_member(body, "top_k")))
        return json_read_u32(body, "top_k", 0, UINT32_MAX, top_k, err);

    *top_k = 0;
    return true;
}

static bool read_seed(const json_t *body, Generation *generation, Error *err) {
    const json_t *seed = json_member(body, "seed");
    if (!seed || is_minus_one(seed)) return true;

    /* Clients draw seeds from all 64 bits, and those past 63 are parsed as reals. The very
     * largest round up to 2^64. */
    double real = json_real_value(seed);
    if (real == 0x1p64) real = nextafter(real, 0);

    bool is_whole = json_is_real(seed) && real >= 0 && real < 0x1p64 && real == floor(real);
    if (!json_is_integer(seed) && !is_whole)
        return fail(err, "'seed' must be a whole number of at most 64 bits");

    generation->spec.sampling.seed = is_whole ? (uint64_t)real : (uint64_t)json_integer_value(seed);
    generation->has_seed = true;
    return true;
}

static bool read_bias(const Call *call, const json_t *biases, const char *key, TokenScore *bias,
                      Error *err) {
    char *end;
    unsigned long long token = strtoull(key, &end, 10);
    if (end == key || *end != '\0' || token >= call->model->vocab_size)
        return fail(err, "'%.40s' is not a token id from 0 to %u", key,
                    call->model->vocab_size - 1);

    *bias = (TokenScore){.token = (uint32_t)token};
    return json_read_float(biases, key, -BIAS_MAX, BIAS_MAX, &bias->value, err);
}

static bool read_biases(const Call *call, Sampling *sampling, Error *err) {
    json_t *object = json_member(call->body, "logit_bias");
    if (!object) return true;
    if (!json_is_object(object))
        return fail(err, "'logit_bias' must be an object from token ids to numbers, not %s",
                    json_kind(object));

    uint32_t most = call->model->biases_max;
    if (most > 0 && json_object_size(object) > most)
        return fail(err,
                    "'logit_bias' names %zu tokens, and a model that is split between processes "
                    "takes %u; name fewer",
                    json_object_size(object), most);

    TokenScore *biases = call_take(call, json_object_size(object), sizeof *biases, err);
    if (!biases) return false;

    uint32_t count = 0;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        if (!read_bias(call, object, json_object_iter_key(at), &biases[count++], err))
            return fail_in(err, "in 'logit_bias'");

    sampling->biases = biases;
    sampling->bias_count = count;
    return true;
}

static bool read_sampling(const Call *call, Generation *generation, Error *err) {
    const json_t *body = call->body;
    Sampling *sampling = &generation->spec.sampling;
    *sampling = call->model->default_sampling;

    return json_read_float(body, "temperature", 0, 100, &sampling->temperature, err) &&
           read_top_k(body, &sampling->top_k, err) &&
           json_read_float(body, "top_p", 0, 1, &sampling->top_p, err) &&
           json_read_float(body, "min_p", 0, 1, &sampling->min_p, err) &&
           json_read_float(body, "presence_penalty", -2, 2, &sampling->presence_penalty, err) &&
           json_read_float(body, "frequency_penalty", -2, 2, &sampling->frequency_penalty, err) &&
           json_read_float(body, "repetition_penalty", 0.01, 100, &sampling->repetition_penalty,
                           err) &&
           read_seed(body, generation, err) && read_biases(call, sampling, err);
}

static bool read_stop_strings(const Call *call, const char *key, RequestSpec *spec, Error *err) {
    const json_t *stop = json_member(call->body, key);
    if (!stop) return true;

    size_t count = json_is_array(stop) ? json_array_size(stop) : 1;
    if (count > STOP_STRINGS_MAX)
        return fail(err, "'%s' has %zu strings; send %d at most", key, count, STOP_STRINGS_MAX);

    Text *strings = call_take(call, count, sizeof *strings, err);
    if (!strings) return false;
    spec->stop_strings = strings;

    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_is_array(stop) ? json_array_get(stop, i) : stop;
        if (!json_is_string(item))
            return fail(err, "'%s' must be a string or an array of strings, but holds %s", key,
                        json_kind(item));

        Text string = json_text(item);
        if (string.length > STOP_STRING_BYTES_MAX)
            return fail(err, "'%s' has a string of %zu bytes; send %d at most", key, string.length,
                        STOP_STRING_BYTES_MAX);

        /* Forms send an empty string to mean none. */
        if (string.length > 0) strings[spec->stop_string_count++] = string;
    }
    return spec->stop_string_count == 0 || call_tokenizer(call, "'stop'", err);
}

static bool read_stop_tokens(const Call *call, RequestSpec *spec, Error *err) {
    const json_t *ids = json_member(call->body, "stop_token_ids");
    if (!ids) return true;

    if (json_array_size(ids) > STOP_TOKENS_MAX)
        return fail(err, "'stop_token_ids' has %zu ids; send %d at most", json_array_size(ids),
                    STOP_TOKENS_MAX);
    return call_read_tokens(call, ids, "stop_token_ids", &spec->stop_tokens, err);
}

static bool read_ending(const Call *call, GenerationNames names, Generation *generation,
                        Error *err) {
    const json_t *body = call->body;
    RequestSpec *spec = &generation->spec;
    uint32_t fewest = generation->may_be_empty ? 0 : 1;

    return json_read_u32(body, names.max_tokens, fewest, UINT32_MAX, &spec->max_tokens, err) &&
           json_read_u32(body, "min_tokens", 0, spec->max_tokens, &spec->min_tokens, err) &&
           json_read_bool(body, "ignore_eos", &spec->ignore_eos, err) &&
           read_stop_strings(call, names.stop, spec, err) && read_stop_tokens(call, spec, err);
}

bool generation_read(const Call *call, GenerationNames names, Generation *generation, Error *err) {
    if (engine_embedding_dims(call->model->engine) > 0)
        return fail(err, "this model gives embeddings and no text; use /v1/embeddings");

    bool skips_special = true;
    if (!json_read_bool(call->body, "skip_special_tokens", &skips_special, err)) return false;
    generation->spec.keep_special_tokens = !skips_special;

    return refuse_unsupported(call->body, err) && read_sampling(call, generation, err) &&
           read_ending(call, names, generation, err) &&
           json_read_bool(call->body, "stream", &generation->streams, err);
}

bool generation_draft(const Call *call, const Generation *generation, const Tokens *prompts,
                      uint32_t prompt_count, Draft *draft, Refusal *refusal) {
    Error *err = &refusal->error;
    uint32_t samples = generation->samples;
    uint32_t count = prompt_count * samples;
    if (count > CHOICES_MAX)
        return fail(err, "%u prompts with 'n' of %u make %u choices; ask for %d at most",
                    prompt_count, samples, count, CHOICES_MAX);

    RequestSpec *specs = call_take(call, count, sizeof *specs, err);
    if (!specs) return false;

    for (uint32_t i = 0; i < count; i++) {
        specs[i] = generation->spec;
        specs[i].prompt = prompts[i / samples];
        if (!call_fit_context(call, &specs[i], refusal)) return false;

        /* A seeded prompt gets the same choices in a list as alone. */
        uint64_t seed = generation->spec.sampling.seed + i % samples;
        specs[i].sampling.seed = generation->has_seed ? seed : os_random();
    }

    *draft = (Draft){specs, count, .streams = generation->streams};
    return true;
}
