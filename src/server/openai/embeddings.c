/* embeddings.c: /v1/embeddings. */
#include <nettle/base64.h>

#include "server/openai/openai.h"
#include "server/openai/prompts.h"

/* As at OpenAI, since clients size their batches by that. */
#define INPUTS_MAX 2048

/* A multiple of three, so that the pieces of base64 join without padding. */
#define PIECE_FLOATS 768

typedef struct Embeddings {
    const ServedModel *model;
    Request *const *requests;
    uint32_t count;
    bool as_base64;

    uint32_t item;    /* The one being written, */
    uint32_t written; /* and its dimensions so far. */
} Embeddings;

static bool read_settings(const Call *call, Embeddings *embeddings, RequestSpec *spec, Error *err) {
    uint32_t dims = engine_embedding_dims(call->model->engine);
    if (dims == 0)
        return fail(err, "this model writes text and gives no embeddings; serve one such as "
                         "Qwen/Qwen3-Embedding-0.6B");

    const char *format = "float";
    spec->embedding_dims = dims;
    if (!json_read_u32(call->body, "dimensions", 1, dims, &spec->embedding_dims, err) ||
        !json_read_string(call->body, "encoding_format", &format, err))
        return false;

    embeddings->as_base64 = strcmp(format, "base64") == 0;
    if (embeddings->as_base64 || strcmp(format, "float") == 0) return true;
    return fail(err, "'encoding_format' must be 'float' or 'base64', not '%.40s'", format);
}

static bool read_embeddings(const Call *call, Draft *draft, Refusal *refusal) {
    Error *err = &refusal->error;
    Embeddings embeddings = {.model = call->model};
    RequestSpec spec = {0};
    Tokens prompts[INPUTS_MAX];

    if (!read_settings(call, &embeddings, &spec, err) ||
        !prompts_read(call, "input", prompts, INPUTS_MAX, &embeddings.count, err))
        return false;

    RequestSpec *specs = call_take(call, embeddings.count, sizeof *specs, err);
    if (!specs) return false;

    for (uint32_t i = 0; i < embeddings.count; i++) {
        specs[i] = spec;
        specs[i].prompt = prompts[i];
        if (!call_fit_context(call, &specs[i], refusal)) return false;
    }

    *draft = (Draft){.specs = specs, .spec_count = embeddings.count};
    return call_keep_details(call, &embeddings, sizeof embeddings, draft, err);
}

static void *layout_embeddings(Arena *arena, const Draft *draft, Request *const *requests) {
    Embeddings embeddings = *(const Embeddings *)draft->details;
    embeddings.requests = requests;
    return arena_keep(arena, &embeddings, sizeof embeddings);
}

static void write_values(const Embeddings *embeddings, const float *values, uint32_t count,
                         JsonWriter *json) {
    if (!embeddings->as_base64) {
        for (uint32_t i = 0; i < count; i++) json_put_float(json, NULL, values[i]);
        return;
    }

    char encoded[BASE64_ENCODE_RAW_LENGTH(PIECE_FLOATS * sizeof(float))];
    size_t bytes = count * sizeof *values;
    base64_encode_raw(encoded, bytes, (const uint8_t *)values);
    json_continue_string(json, (Text){encoded, BASE64_ENCODE_RAW_LENGTH(bytes)});
}

static void write_piece(Embeddings *embeddings, JsonWriter *json) {
    const Request *request = embeddings->requests[embeddings->item];
    uint32_t dims = request_spec(request)->embedding_dims;

    if (embeddings->written == 0) {
        json_begin_object(json, NULL);
        json_put_string(json, "object", "embedding");
        json_put_int(json, "index", embeddings->item);
        (embeddings->as_base64 ? json_begin_string : json_begin_array)(json, "embedding");
    }

    uint32_t count = min_u32(PIECE_FLOATS, dims - embeddings->written);
    write_values(embeddings, request_embedding(request) + embeddings->written, count, json);
    embeddings->written += count;
    if (embeddings->written < dims) return;

    (embeddings->as_base64 ? json_end_string : json_end_array)(json);
    json_end_object(json);
    embeddings->item++;
    embeddings->written = 0;
}

static void write_ending(const Embeddings *embeddings, JsonWriter *json) {
    size_t tokens = 0;
    for (uint32_t i = 0; i < embeddings->count; i++)
        tokens += request_spec(embeddings->requests[i])->prompt.count;

    json_end_array(json);
    json_put_string(json, "model", embeddings->model->name);
    json_begin_object(json, "usage");
    json_put_size(json, "prompt_tokens", tokens);
    json_put_size(json, "total_tokens", tokens);
    json_end_object(json);
    json_end_object(json);
}

static WriteStatus write_embeddings(void *state, JsonWriter *json) {
    Embeddings *embeddings = state;

    if (embeddings->item == 0 && embeddings->written == 0) {
        json_begin_object(json, NULL);
        json_put_string(json, "object", "list");
        json_begin_array(json, "data");
    }

    if (embeddings->item == embeddings->count) {
        write_ending(embeddings, json);
        return WRITE_END;
    }

    write_piece(embeddings, json);
    return WRITE_MORE;
}

const Api openai_embeddings_api = {
    .read = read_embeddings,
    .layout = layout_embeddings,
    .write = write_embeddings,
    .embeds = true,
};
