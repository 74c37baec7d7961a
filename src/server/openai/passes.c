#include "server/openai/passes.h"

#include <math.h>

/* JSON has no infinity, and this is what OpenAI sends for a token that cannot occur. */
#define LOGPROB_MIN (-9999.0F)

bool pass_write_text(const Span *span, const OutputEvent *event, uint32_t piece, JsonWriter *json) {
    (void)span;
    (void)piece;
    json_continue_string(json, event->text);
    return true;
}

void pass_end_array(const Span *span, JsonWriter *json) {
    (void)span;
    json_end_array(json);
}

bool pass_begin_logprobs(const Span *span, const char *first_list, JsonWriter *json) {
    if (!request_spec(span->request)->logprobs) {
        json_put_null(json, "logprobs");
        return false;
    }

    json_begin_object(json, "logprobs");
    json_begin_array(json, first_list);
    return true;
}

void pass_end_logprobs(const Span *span, JsonWriter *json) {
    (void)span;
    json_end_array(json);
    json_end_object(json);
}

Text pass_token_name(const Span *span, uint32_t token, TokenName *name) {
    const AnswerOptions *options = span->options;
    return token_name(options->names_by_id ? NULL : options->model->tokenizer, token, name);
}

void pass_put_logprob(JsonWriter *json, const char *key, float logprob) {
    json_put_float(json, key, fmaxf(logprob, LOGPROB_MIN));
}

static bool begin_token_ids(const Span *span, JsonWriter *json) {
    if (span->options->token_ids) json_begin_array(json, "token_ids");
    return span->options->token_ids;
}

static bool write_generated_id(const Span *span, const OutputEvent *event, uint32_t piece,
                               JsonWriter *json) {
    (void)piece;
    bool is_echo = event->position < request_spec(span->request)->prompt.count;
    if (!is_echo) json_put_int(json, NULL, event->token);
    return true;
}

const Pass token_ids_pass = {begin_token_ids, write_generated_id, .end = pass_end_array};

static bool begin_prompt_ids(const Span *span, JsonWriter *json) {
    bool is_wanted = span->options->token_ids && span->is_first;
    if (is_wanted) json_begin_array(json, "prompt_token_ids");
    return is_wanted;
}

static bool write_id(const Span *span, const OutputEvent *event, uint32_t piece, JsonWriter *json) {
    (void)span;
    (void)piece;
    json_put_int(json, NULL, event->token);
    return true;
}

const Pass prompt_ids_pass = {begin_prompt_ids, write_id, pass_end_array, .reads_prompt = true};
