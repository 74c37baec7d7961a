#include "server/tokens/tokens.h"

#include "engine/output.h"
#include "server/openai/openai.h"
#include "server/token_name.h"

/* The ids that either answer is written from. */
typedef struct Listing {
    const ServedModel *model;
    Tokens tokens;
    bool has_names;

    uint32_t written; /* Tokens, of the list or the text being written. */
    bool is_at_names;
    bool has_text_begun;
    TextDecoder decoder;
} Listing;

static Listing *draft_listing(const Call *call, Draft *draft, Error *err) {
    Listing *listing = call_take(call, 1, sizeof *listing, err);
    if (listing) *listing = (Listing){.model = call->model};

    draft->details = listing;
    return listing;
}

static void *layout_listing(Arena *arena, const Draft *draft, Request *const *requests) {
    (void)requests;
    const Listing *drafted = draft->details;

    Listing *listing = arena_take(arena, 1, sizeof *listing);
    uint32_t *ids = arena_take(arena, drafted->tokens.count, sizeof *ids);
    if (!listing) return NULL;

    for (uint32_t i = 0; i < drafted->tokens.count; i++) ids[i] = drafted->tokens.ids[i];
    *listing = *drafted;
    listing->tokens.ids = ids;
    return listing;
}

static bool read_conversation(const Call *call, Tokens *tokens, Error *err) {
    ChatPrompt prompt;
    if (!chat_prompt_read(call, openai_translate, &prompt, err)) return false;

    *tokens = prompt.tokens;
    return true;
}

static bool read_tokenize(const Call *call, Draft *draft, Refusal *refusal) {
    Error *err = &refusal->error;
    const Tokenizer *tokenizer = call_tokenizer(call, "/tokenize", err);
    Listing *listing = tokenizer ? draft_listing(call, draft, err) : NULL;

    if (!listing || !json_read_bool(call->body, "return_token_strs", &listing->has_names, err))
        return false;
    if (json_member(call->body, "messages")) return read_conversation(call, &listing->tokens, err);

    const json_t *prompt = json_member(call->body, "prompt");
    if (!json_is_string(prompt)) return fail(err, "send a string in 'prompt', or 'messages'");

    bool adds_special = true;
    return json_read_bool(call->body, "add_special_tokens", &adds_special, err) &&
           tokenizer_encode(tokenizer, json_text(prompt), adds_special, call->workspace,
                            &listing->tokens, err);
}

static WriteStatus end_list(Listing *listing, JsonWriter *json) {
    json_end_array(json);

    if (listing->has_names && !listing->is_at_names) {
        listing->is_at_names = true;
        listing->written = 0;
        json_begin_array(json, "token_strs");
        return WRITE_MORE;
    }

    if (!listing->has_names) json_put_null(json, "token_strs");
    json_end_object(json);
    return WRITE_END;
}

static WriteStatus write_tokenize(void *state, JsonWriter *json) {
    Listing *listing = state;

    if (listing->written == 0 && !listing->is_at_names) {
        json_begin_object(json, NULL);
        json_put_int(json, "count", listing->tokens.count);
        json_put_int(json, "max_model_len", listing->model->max_model_len);
        json_begin_array(json, "tokens");
    }
    if (listing->written == listing->tokens.count) return end_list(listing, json);

    uint32_t token = listing->tokens.ids[listing->written++];
    TokenName name;

    if (listing->is_at_names)
        json_put_text(json, NULL, token_name(listing->model->tokenizer, token, &name));
    else
        json_put_int(json, NULL, token);
    return WRITE_MORE;
}

const Api tokenize_api = {
    .read = read_tokenize,
    .layout = layout_listing,
    .write = write_tokenize,
};

static bool read_detokenize(const Call *call, Draft *draft, Refusal *refusal) {
    Error *err = &refusal->error;
    if (!call_tokenizer(call, "/detokenize", err)) return false;

    Listing *listing = draft_listing(call, draft, err);
    const json_t *ids = json_member(call->body, "tokens");
    return listing && call_read_tokens(call, ids, "tokens", &listing->tokens, err);
}

static Text decode(Listing *listing, uint32_t index) {
    const Tokenizer *tokenizer = listing->model->tokenizer;
    Text bytes = tokenizer_bytes(tokenizer, listing->tokens.ids[index]);

    if (!listing->has_text_begun && bytes.length > 0) {
        listing->has_text_begun = true;
        if (bytes.data[0] == ' ' && tokenizer_strips_first_space(tokenizer))
            bytes = text_after(bytes, 1);
    }
    return text_decoder_push(&listing->decoder, bytes, index + 1 == listing->tokens.count);
}

static WriteStatus write_detokenize(void *state, JsonWriter *json) {
    Listing *listing = state;

    if (listing->written == 0) {
        json_begin_object(json, NULL);
        json_begin_string(json, "prompt");
    }

    if (listing->written < listing->tokens.count) {
        json_continue_string(json, decode(listing, listing->written++));
        return WRITE_MORE;
    }

    json_end_string(json);
    json_end_object(json);
    return WRITE_END;
}

const Api detokenize_api = {
    .read = read_detokenize,
    .layout = layout_listing,
    .write = write_detokenize,
};
