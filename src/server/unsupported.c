#include "server/unsupported.h"

static bool is_empty(const json_t *value) {
    if (json_is_number(value)) return json_number_value(value) == 0;
    if (json_is_string(value)) return json_string_length(value) == 0;
    if (json_is_array(value)) return json_array_size(value) == 0;
    if (json_is_object(value)) return json_object_size(value) == 0;
    return json_is_false(value);
}

/* For a field in which 0 asks for something. */
static bool is_false(const json_t *value) {
    return json_is_false(value);
}

static bool is_one(const json_t *value) {
    return json_number_value(value) == 1;
}

static bool is_text_alone(const json_t *value) {
    return json_array_size(value) == 1 && text_is(json_text(json_array_get(value, 0)), "text");
}

#define LEAVE_OUT "is not supported; leave it out"

static const struct {
    const char *key;
    bool (*asks_nothing)(const json_t *value);
    const char *complaint;
} fields[] = {
    {"modalities", is_text_alone, "supports only [\"text\"]; leave it out"},
    {"best_of", is_one, "is not supported; use 'n' and choose by the logprobs"},
    {"functions", is_empty, "is not supported; use 'tools'"},
    {"prompt_logprobs", is_false, "is not supported; use 'echo' and 'logprobs' on /v1/completions"},
    {"chat_template", is_empty, "is not supported in a request; serve with --chat-template"},
    {"truncate_prompt_tokens", is_empty, "is not supported; shorten the prompt"},
    {"allowed_token_ids", is_empty, "is not supported; use 'logit_bias'"},
    {"bad_words", is_empty, "is not supported; use 'logit_bias'"},
    {"web_search_options", is_false, LEAVE_OUT},
    {"mcp_servers", is_empty, "is not supported; call the tools from the client"},
    {"audio", is_empty, LEAVE_OUT},
    {"suffix", is_empty, LEAVE_OUT},
    {"include_stop_str_in_output", is_empty, LEAVE_OUT},
    {"prompt_embeds", is_empty, LEAVE_OUT},
    {"use_beam_search", is_empty, LEAVE_OUT},
    {"structured_outputs", is_empty, "is not supported; use 'response_format'"},
    {"guided_json", is_empty, "is not supported; use 'response_format'"},
    {"guided_regex", is_empty, LEAVE_OUT},
    {"guided_choice", is_empty, LEAVE_OUT},
    {"guided_grammar", is_empty, LEAVE_OUT},
};

bool refuse_unsupported(const json_t *body, Error *err) {
    for (size_t i = 0; i < COUNT(fields); i++) {
        const json_t *value = json_member(body, fields[i].key);
        if (value && !fields[i].asks_nothing(value))
            return fail(err, "'%s' %s", fields[i].key, fields[i].complaint);
    }
    return true;
}
