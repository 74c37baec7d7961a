#include "server/anthropic/translate.h"

/* Claude Code puts this line first, with a hash that changes and would defeat the prefix cache. */
static Text without_billing_line(Text text) {
    if (!text_starts_with(text, text_of("x-anthropic-billing-header"))) return text;

    const char *end = memchr(text.data, '\n', text.length);
    return end ? text_after(text, (size_t)(end + 1 - text.data)) : text_of("");
}

static Text type_of(const json_t *object) {
    return json_member_text(object, "type");
}

/* Of a block that stands for text. */
static bool read_text(const json_t *block, Text *text, Error *err) {
    Text type = type_of(block);
    const json_t *source = json_member(block, "source");

    if (text_is(type, "text")) return chat_read_text(block, "text", text, err);
    if (text_is(type, "tool_reference")) return chat_read_text(block, "tool_name", text, err);
    if (text_is(type, "document") && text_is(type_of(source), "text"))
        return chat_read_text(source, "data", text, err);
    return chat_refuse_content(type, err);
}

static bool add_result(Chat *chat, const json_t *block, Error *err) {
    json_t *content = json_member(block, "content");
    Text id;
    if (!chat_read_text(block, "tool_use_id", &id, err)) return false;

    for (size_t i = 0; i < json_array_size(content); i++) {
        Text text;
        if (!read_text(json_array_get(content, i), &text, err)) return false;
        json_array_set_new(content, i, chat_string(text));
    }

    chat_add_result(chat, id, content);
    return true;
}

static bool add_call(Chat *chat, const json_t *block, Error *err) {
    Text id;
    Text name;
    json_t *input;

    if (!chat_read_text(block, "id", &id, err) || !chat_read_text(block, "name", &name, err) ||
        !chat_read_object(block, "input", &input, err))
        return false;

    chat_add_call(chat, id, name, input);
    return true;
}

static void add_text(Chat *chat, const char *role, Text text) {
    bool is_system = strcmp(role, "system") == 0;
    if (is_system) text = without_billing_line(text);

    /* An empty system message would take the place of the template's own. */
    if (!is_system || text.length > 0) chat_add_text(chat, role, text);
}

static bool add_block(Chat *chat, const char *role, const json_t *block, Error *err) {
    Text type = type_of(block);
    Text text;

    if (text_is(type, "tool_result")) return add_result(chat, block, err);
    if (text_is(type, "tool_use")) return add_call(chat, block, err);
    if (text_is(type, "redacted_thinking")) return true;

    if (text_is(type, "thinking")) {
        chat_add_reasoning(chat, json_member_text(block, "thinking"));
        return true;
    }

    if (!read_text(block, &text, err)) return false;
    add_text(chat, role, text);
    return true;
}

static bool add_content(Chat *chat, const char *role, const json_t *content, Error *err) {
    if (json_is_string(content)) {
        add_text(chat, role, json_text(content));
        return true;
    }

    if (!json_is_array(content))
        return fail(err, "the content must be a string or an array of blocks, not %s",
                    json_kind(content));

    for (size_t i = 0; i < json_array_size(content); i++)
        if (!add_block(chat, role, json_array_get(content, i), err)) return false;
    return true;
}

static bool add_message(Chat *chat, const json_t *message, Error *err) {
    Text role = json_member_text(message, "role");
    if (!text_is(role, "user") && !text_is(role, "assistant") && !text_is(role, "system"))
        return fail(err, "'role' must be user, assistant or system, not '%.40s'", role.data);

    return add_content(chat, role.data, json_member(message, "content"), err);
}

static bool read_messages(const json_t *body, Chat *chat, Error *err) {
    const json_t *system = json_member(body, "system");
    if (system && !add_content(chat, "system", system, err)) return fail_in(err, "in 'system'");

    const json_t *messages = json_member(body, "messages");
    if (json_array_size(messages) == 0)
        return fail(err, "'messages' must be an array of at least one message");

    for (size_t i = 0; i < json_array_size(messages); i++)
        if (!add_message(chat, json_array_get(messages, i), err))
            return fail_in(err, "in messages[%zu]", i);
    return true;
}

/* An assistant's message at the end is the start of the answer. */
static void read_prefill(Chat *chat) {
    size_t at = json_array_size(chat->messages) - 1;
    const json_t *last = json_array_get(chat->messages, at);
    if (!text_is(json_member_text(last, "role"), "assistant")) return;
    if (json_member(last, "tool_calls")) return;

    chat->continues_last = json_array_size(json_member(last, "content")) > 0;
    if (!chat->continues_last) json_array_remove(chat->messages, at);
}

static bool add_tool(Chat *chat, const json_t *tool, Error *err) {
    Text name;
    json_t *schema;

    /* The others are built into Anthropic's service and models, and come with no schema. */
    if (type_of(tool).length > 0 && !text_is(type_of(tool), "custom")) return true;

    if (!chat_read_text(tool, "name", &name, err) ||
        !chat_read_object(tool, "input_schema", &schema, err))
        return false;

    chat_add_tool(chat, name, json_member_text(tool, "description"), schema,
                  json_is_true(json_member(tool, "strict")));
    return true;
}

static bool read_tools(const json_t *body, Chat *chat, Error *err) {
    json_t *tools;
    if (!chat_read_array(body, "tools", &tools, err)) return false;

    for (size_t i = 0; i < json_array_size(tools); i++)
        if (!add_tool(chat, json_array_get(tools, i), err)) return fail_in(err, "in tools[%zu]", i);
    return true;
}

static bool read_tool_choice(const json_t *body, Chat *chat, Error *err) {
    json_t *choice;
    if (!chat_read_object(body, "tool_choice", &choice, err) ||
        !json_read_bool(choice, "disable_parallel_tool_use", &chat->allows_one_call, err))
        return false;

    if (!choice) return true;
    if (text_is(type_of(choice), "tool")) return chat_require_tool(chat, choice, err);
    return chat_choose_tools(chat, type_of(choice), "any", err);
}

static bool read_output(const json_t *body, Chat *chat, Error *err) {
    json_t *thinking;
    json_t *config;
    if (!chat_read_object(body, "thinking", &thinking, err) ||
        !chat_read_object(body, "output_config", &config, err) ||
        !json_read_string(config, "effort", &chat->effort, err))
        return false;

    if (thinking)
        chat->thinking = text_is(type_of(thinking), "disabled") ? THINKING_OFF : THINKING_ON;

    /* The first is where the beta had it. */
    return json_format_read(json_member(body, "output_format"), "output_format", &chat->json,
                            err) &&
           json_format_read(json_member(config, "format"), "output_config.format", &chat->json,
                            err);
}

bool anthropic_translate(const Call *call, Chat *chat, Error *err) {
    if (!read_messages(call->body, chat, err)) return false;
    read_prefill(chat);

    return read_tools(call->body, chat, err) && read_tool_choice(call->body, chat, err) &&
           read_output(call->body, chat, err);
}
