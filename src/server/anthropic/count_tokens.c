/* count_tokens.c: /v1/messages/count_tokens. */
#include "server/anthropic/anthropic.h"
#include "server/anthropic/translate.h"

static bool read_count(const Call *call, Draft *draft, Refusal *refusal) {
    ChatPrompt prompt;
    if (!chat_prompt_read(call, anthropic_translate, &prompt, &refusal->error)) return false;

    return call_keep_details(call, &prompt.tokens.count, sizeof prompt.tokens.count, draft,
                             &refusal->error);
}

static void *layout_count(Arena *arena, const Draft *draft, Request *const *requests) {
    (void)requests;
    return arena_keep(arena, draft->details, sizeof(uint32_t));
}

static WriteStatus write_count(void *count, JsonWriter *json) {
    json_begin_object(json, NULL);
    json_put_int(json, "input_tokens", *(const uint32_t *)count);
    json_end_object(json);
    return WRITE_END;
}

const Api anthropic_count_tokens_api = {
    .read = read_count,
    .layout = layout_count,
    .write = write_count,
};
