#include "server/api.h"

void *call_take(const Call *call, size_t count, size_t item_bytes, Error *err) {
    void *memory = arena_try_take(call->workspace, count, item_bytes);
    if (!memory)
        error_set(err, ERROR_NO_ROOM, "the request holds more than fits in the %s set aside",
                  size_text(call->workspace->size).text);
    return memory;
}

bool call_keep_details(const Call *call, const void *details, size_t bytes, Draft *draft,
                       Error *err) {
    void *kept = call_take(call, 1, bytes, err);
    if (kept) draft->details = memcpy(kept, details, bytes);
    return kept != NULL;
}

const Tokenizer *call_tokenizer(const Call *call, const char *use, Error *err) {
    if (!call->model->tokenizer)
        error_set(err, ERROR_FAILED,
                  "%s needs a tokenizer, and this model has no tokenizer.json; "
                  "send token ids to /v1/completions",
                  use);
    return call->model->tokenizer;
}

bool call_read_tokens(const Call *call, const json_t *array, const char *name, Tokens *tokens,
                      Error *err) {
    if (!json_is_array(array))
        return fail(err, "'%s' must be an array of token ids, not %s", name, json_kind(array));

    size_t count = json_array_size(array);
    uint32_t *ids = call_take(call, count, sizeof *ids, err);
    if (!ids) return false;

    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_array_get(array, i);
        json_int_t id = json_integer_value(item);
        if (!json_is_integer(item) || id < 0 || id >= call->model->vocab_size)
            return fail(err, "item %zu of '%s' must be a token id, a whole number from 0 to %u", i,
                        name, call->model->vocab_size - 1);
        ids[i] = (uint32_t)id;
    }

    *tokens = (Tokens){ids, (uint32_t)count};
    return true;
}

bool call_fit_context(const Call *call, RequestSpec *spec, Refusal *refusal) {
    uint32_t context = call->model->max_model_len;
    uint32_t length = spec->prompt.count;
    if (length == 0) return fail(&refusal->error, "the prompt is empty; send at least one token");

    /* Some clients know to shorten their history by the wording of the first clause. */
    uint32_t longest = context - min_u32(spec->max_tokens, 1);
    if (length > longest)
        return refuse(refusal, HTTP_BAD_REQUEST, "context_length_exceeded",
                      "prompt is too long: %u tokens > %u maximum, as the context is %u tokens "
                      "with the answer; shorten it, or serve with a larger --max-model-len",
                      length, longest, context);

    spec->max_tokens = min_u32(spec->max_tokens, context - length);
    return true;
}

static Error *begin_unavailable(Refusal *refusal) {
    return refusal_begin(refusal, HTTP_SERVICE_UNAVAILABLE, CODE_UNAVAILABLE);
}

bool check_available(const ServedModel *model, Refusal *refusal) {
    return engine_check_available(model->engine, begin_unavailable(refusal));
}

void explain_cancellation(const Request *request, Refusal *refusal) {
    if (!engine_gave_up_on(request, begin_unavailable(refusal))) (void)refuse_as_stopping(refusal);
}
