#include "server/openai/prompts.h"

static bool read_prompt(const Call *call, const char *field, const json_t *prompt, Tokens *tokens,
                        Error *err) {
    if (json_is_array(prompt)) return call_read_tokens(call, prompt, field, tokens, err);
    if (!json_is_string(prompt))
        return fail(err, "'%s' must be a string, token ids, or an array of either, not %s", field,
                    json_kind(prompt));

    bool adds_special = true;
    const Tokenizer *tokenizer = call_tokenizer(call, "a prompt of text", err);

    return tokenizer && json_read_bool(call->body, "add_special_tokens", &adds_special, err) &&
           tokenizer_encode(tokenizer, json_text(prompt), adds_special, call->workspace, tokens,
                            err);
}

bool prompts_read(const Call *call, const char *field, Tokens *prompts, uint32_t capacity,
                  uint32_t *count, Error *err) {
    const json_t *value = json_member(call->body, field);
    const json_t *first = json_array_get(value, 0);

    if (!first || json_is_number(first)) {
        *count = 1;
        return read_prompt(call, field, value, &prompts[0], err);
    }

    size_t listed = json_array_size(value);
    if (listed > capacity)
        return fail(err, "'%s' lists %zu prompts; send %u at most", field, listed, capacity);

    *count = (uint32_t)listed;
    for (size_t i = 0; i < listed; i++)
        if (!read_prompt(call, field, json_array_get(value, i), &prompts[i], err))
            return fail_in(err, "in %s[%zu]", field, i);
    return true;
}
