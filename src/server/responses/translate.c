#include "server/responses/translate.h"

#include "server/responses/tools.h"

static bool read_part(const json_t *part, Text *text, Error *err) {
    Text type = json_member_text(part, "type");
    if (text_is(type, "refusal")) return chat_read_text(part, "refusal", text, err);

    bool is_text =
        text_is(type, "input_text") || text_is(type, "output_text") || text_is(type, "text");
    return is_text ? chat_read_text(part, "text", text, err) : chat_refuse_content(type, err);
}

/* A string or an array of parts, as a new array of strings. */
static json_t *read_texts(const json_t *item, const char *key, Error *err) {
    json_t *content = json_member(item, key);
    if (json_is_string(content)) return json_pack("[O]", content);

    if (!json_is_array(content)) {
        error_set(err, ERROR_FAILED, "'%s' must be a string or an array of parts, not %s", key,
                  json_kind(content));
        return NULL;
    }

    json_t *texts = json_array();
    for (size_t i = 0; i < json_array_size(content); i++) {
        Text text;
        if (!read_part(json_array_get(content, i), &text, err)) return NULL;
        json_array_append_new(texts, chat_string(text));
    }
    return texts;
}

static bool add_message(Chat *chat, const json_t *item, Error *err) {
    Text role = json_member_text(item, "role");
    if (text_is(role, "developer")) role = text_of("system");
    if (!text_is(role, "user") && !text_is(role, "assistant") && !text_is(role, "system"))
        return fail(err, "'role' must be user, assistant, system or developer, not '%.40s'",
                    role.data);

    const json_t *texts = read_texts(item, "content", err);
    for (size_t i = 0; i < json_array_size(texts); i++)
        chat_add_text(chat, role.data, json_text(json_array_get(texts, i)));
    return texts != NULL;
}

/* A summary stands in where the reasoning itself was not kept. */
static bool add_reasoning(Chat *chat, const json_t *item, Error *err) {
    (void)err;
    const json_t *parts = json_member(item, "content");
    if (json_array_size(parts) == 0) parts = json_member(item, "summary");

    for (size_t i = 0; i < json_array_size(parts); i++)
        chat_add_reasoning(chat, json_member_text(json_array_get(parts, i), "text"));
    return true;
}

static bool add_call_with(Chat *chat, const json_t *item, json_t *arguments, Error *err) {
    Text id;
    Text name;
    if (!chat_read_text(item, "call_id", &id, err) || !chat_read_text(item, "name", &name, err))
        return false;

    chat_add_call(chat, id,
                  json_text(tool_function_name(json_member_text(item, "namespace"), name)),
                  arguments);
    return true;
}

static bool add_call(Chat *chat, const json_t *item, Error *err) {
    return add_call_with(chat, item, json_member(item, "arguments"), err);
}

static bool add_custom_call(Chat *chat, const json_t *item, Error *err) {
    json_t *arguments = json_pack("{s:o}", "input", chat_string(json_member_text(item, "input")));
    return add_call_with(chat, item, arguments, err);
}

static bool add_result(Chat *chat, const json_t *item, Error *err) {
    Text id;
    json_t *texts = read_texts(item, "output", err);
    if (!texts || !chat_read_text(item, "call_id", &id, err)) return false;

    chat_add_result(chat, id, texts);
    return true;
}

/* What a hosted tool did in another server's part of the history. */
static bool pass_over(Chat *chat, const json_t *item, Error *err) {
    (void)chat;
    (void)item;
    (void)err;
    return true;
}

static const struct {
    const char *type;
    bool (*add)(Chat *chat, const json_t *item, Error *err);
} item_types[] = {
    {"", add_message},
    {"message", add_message},
    {"reasoning", add_reasoning},
    {"function_call", add_call},
    {"function_call_output", add_result},
    {"custom_tool_call", add_custom_call},
    {"custom_tool_call_output", add_result},
    {"web_search_call", pass_over},
    {"tool_search_call", pass_over},
    {"tool_search_output", pass_over},
};

static bool add_item(Chat *chat, const json_t *item, Error *err) {
    Text type = json_member_text(item, "type");

    for (size_t i = 0; i < COUNT(item_types); i++)
        if (text_is(type, item_types[i].type)) return item_types[i].add(chat, item, err);
    return fail(err, "an item of type '%.40s' is not supported; send the history as text and calls",
                type.data);
}

static bool read_input(const json_t *body, Chat *chat, Error *err) {
    const char *checked = NULL;
    if (!json_read_string(body, "instructions", &checked, err)) return false;

    Text instructions = json_member_text(body, "instructions");
    if (instructions.length > 0) chat_add_text(chat, "system", instructions);

    const json_t *input = json_member(body, "input");
    if (json_is_string(input))
        chat_add_text(chat, "user", json_text(input));
    else if (json_array_size(input) == 0)
        return fail(err, "'input' must be a string, or an array of at least one item");

    for (size_t i = 0; i < json_array_size(input); i++)
        if (!add_item(chat, json_array_get(input, i), err)) return fail_in(err, "in input[%zu]", i);
    return true;
}

static bool refuse_state(const json_t *body, Error *err) {
    static const char *const stateful[] = {"previous_response_id", "conversation", "prompt",
                                           "background"};

    for (size_t i = 0; i < COUNT(stateful); i++) {
        const json_t *value = json_member(body, stateful[i]);
        if (value && !json_is_false(value))
            return fail(err,
                        "'%s' is not supported, as this server stores nothing; send the whole "
                        "history in 'input', and wait for the answer",
                        stateful[i]);
    }

    if (json_number_value(json_member(body, "top_logprobs")) > 0)
        return fail(err, "'top_logprobs' is not supported here; use /v1/chat/completions");
    return true;
}

bool responses_translate(const Call *call, Chat *chat, Error *err) {
    const json_t *body = call->body;
    json_t *reasoning;
    json_t *text;

    return refuse_state(body, err) && read_input(body, chat, err) &&
           tools_translate(body, chat, err) &&
           chat_read_object(body, "reasoning", &reasoning, err) &&
           json_read_string(reasoning, "effort", &chat->effort, err) &&
           chat_read_object(body, "text", &text, err) &&
           json_format_read(json_member(text, "format"), "text.format", &chat->json, err);
}
