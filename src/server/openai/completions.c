/* completions.c: /v1/completions. */
#include "server/openai/openai.h"
#include "server/openai/passes.h"
#include "server/openai/prompts.h"
#include "server/openai/settings.h"

#define DEFAULT_MAX_TOKENS 16

static bool begin_text(const Span *span, JsonWriter *json) {
    (void)span;
    json_begin_string(json, "text");
    return true;
}

static void end_text(const Span *span, JsonWriter *json) {
    (void)span;
    json_end_string(json);
}

static bool begin_list(const Span *span, const char *key, JsonWriter *json) {
    bool is_wanted = request_spec(span->request)->logprobs;
    if (is_wanted) json_begin_array(json, key);
    return is_wanted;
}

static bool begin_names(const Span *span, JsonWriter *json) {
    return pass_begin_logprobs(span, "tokens", json);
}

static bool write_name(const Span *span, const OutputEvent *event, uint32_t piece,
                       JsonWriter *json) {
    (void)piece;
    TokenName name;
    json_put_text(json, NULL, pass_token_name(span, event->token, &name));
    return true;
}

static bool begin_chosen(const Span *span, JsonWriter *json) {
    return begin_list(span, "token_logprobs", json);
}

static bool write_chosen(const Span *span, const OutputEvent *event, uint32_t piece,
                         JsonWriter *json) {
    (void)piece;
    Logprobs logprobs;

    if (request_logprobs(span->request, event->position, &logprobs))
        pass_put_logprob(json, NULL, logprobs.chosen);
    else
        json_put_null(json, NULL);
    return true;
}

static bool begin_alternatives(const Span *span, JsonWriter *json) {
    return begin_list(span, "top_logprobs", json);
}

/* Two tokens can be spelled alike, and a repeated key would hide the likelier one. */
static bool is_listed(const Span *span, Text name, const TokenScore *scores, uint32_t count) {
    TokenName other;
    for (uint32_t i = 0; i < count; i++)
        if (text_equals(name, pass_token_name(span, scores[i].token, &other))) return true;
    return false;
}

/* A piece for each of the likeliest tokens, and one for the chosen if it is not among them. */
static bool write_alternatives(const Span *span, const OutputEvent *event, uint32_t piece,
                               JsonWriter *json) {
    Logprobs logprobs;
    if (!request_logprobs(span->request, event->position, &logprobs)) {
        json_put_null(json, NULL);
        return true;
    }

    bool is_chosen = piece == logprobs.top_count;
    TokenScore score =
        is_chosen ? (TokenScore){event->token, logprobs.chosen} : logprobs.top[piece];
    TokenName storage;
    Text name = pass_token_name(span, score.token, &storage);

    if (piece == 0) json_begin_object(json, NULL);
    if (!is_listed(span, name, logprobs.top, piece)) {
        json_put_key(json, name);
        pass_put_logprob(json, NULL, score.value);
    }
    if (is_chosen) json_end_object(json);
    return is_chosen;
}

static bool begin_offsets(const Span *span, JsonWriter *json) {
    return begin_list(span, "text_offset", json);
}

static bool write_offset(const Span *span, const OutputEvent *event, uint32_t piece,
                         JsonWriter *json) {
    (void)piece;
    json_put_size(json, NULL, *span->characters);
    *span->characters += utf8_count(event->text);
    return true;
}

static const Pass *const choice_passes[] = {
    &(const Pass){begin_text, pass_write_text, .end = end_text},
    &(const Pass){begin_names, write_name, .end = pass_end_array},
    &(const Pass){begin_chosen, write_chosen, .end = pass_end_array},
    &(const Pass){begin_alternatives, write_alternatives, .end = pass_end_array},
    &(const Pass){begin_offsets, write_offset, .end = pass_end_logprobs},
    &prompt_ids_pass,
    &token_ids_pass,
    NULL,
};

static const AnswerFormat format = {
    .id_prefix = "cmpl",
    .object = "text_completion",
    .chunk_object = "text_completion",
    .document_passes = (const Pass *const[]){NULL},
    .choice_passes = choice_passes,
};

static bool read_logprobs(const json_t *body, bool echo, RequestSpec *spec, Error *err) {
    spec->logprobs = json_member(body, "logprobs") != NULL;
    spec->prompt_logprobs = spec->logprobs && echo;
    return json_read_u32(body, "logprobs", 0, TOP_LOGPROBS_MAX, &spec->top_logprobs, err);
}

static bool read_completion(const Call *call, Draft *draft, Refusal *refusal) {
    Error *err = &refusal->error;
    const json_t *body = call->body;
    Generation generation = GENERATION_PLAIN;
    AnswerOptions options = {.format = &format};
    JsonFormat json = {0};
    Tokens prompts[CHOICES_MAX];
    uint32_t count;

    generation.spec.max_tokens = DEFAULT_MAX_TOKENS;
    generation.spec.prompt_is_bare = json_is_false(json_member(body, "add_special_tokens"));

    return json_read_bool(body, "echo", &options.echo, err) &&
           read_logprobs(body, options.echo, &generation.spec, err) &&
           settings_read(call, &generation, &options, err) &&
           json_format_read(json_member(body, "response_format"), "response_format", &json, err) &&
           turn_constrain_bare(call, json, &generation.spec, err) &&
           prompts_read(call, "prompt", prompts, CHOICES_MAX, &count, err) &&
           generation_draft(call, &generation, prompts, count, draft, refusal) &&
           call_keep_details(call, &options, sizeof options, draft, err);
}

const Api openai_completions_api = {
    .read = read_completion,
    .layout = answer_layout,
    .write = answer_write,
};
