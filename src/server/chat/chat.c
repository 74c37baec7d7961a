#include "server/chat/chat.h"

#include "base/buffer.h"

json_t *chat_string(Text text) {
    return json_stringn_nocheck(text.data, text.length);
}

json_t *chat_joined(Text first, const char *separator, Text second) {
    if (first.length == 0 || second.length == 0) separator = "";
    return json_pack("s%++%", first.data, first.length, separator, second.data, second.length);
}

json_t *chat_joined_all(const json_t *strings, const char *separator) {
    size_t count = json_array_size(strings);
    if (count == 1) return json_incref(json_array_get(strings, 0));

    size_t capacity = 1;
    for (size_t i = 0; i < count; i++)
        capacity += json_text(json_array_get(strings, i)).length + strlen(separator);

    json_malloc_t allocate;
    json_get_alloc_funcs(&allocate, NULL);
    Buffer out = buffer_over(allocate(capacity), capacity);

    for (size_t i = 0; i < count; i++) {
        Text text = json_text(json_array_get(strings, i));
        if (out.length > 0 && text.length > 0) buffer_add_string(&out, separator);
        buffer_add(&out, text);
    }
    return chat_string(buffer_text(&out));
}

static json_t *message_of(Chat *chat, const char *role) {
    json_t *last = json_array_get(chat->messages, json_array_size(chat->messages) - 1);
    if (text_is(json_member_text(last, "role"), role)) return last;

    json_t *message = json_pack("{s:s, s:[]}", "role", role, "content");
    json_array_append_new(chat->messages, message);
    return message;
}

void chat_add_text(Chat *chat, const char *role, Text text) {
    json_t *parts = json_member(message_of(chat, role), "content");
    if (text.length > 0) json_array_append_new(parts, chat_string(text));
}

static void add_to_list(json_t *message, const char *key, json_t *item) {
    if (!json_member(message, key)) json_object_set_new(message, key, json_array());
    json_array_append_new(json_member(message, key), item);
}

void chat_add_reasoning(Chat *chat, Text text) {
    if (text.length > 0)
        add_to_list(message_of(chat, "assistant"), "reasoning_content", chat_string(text));
}

void chat_add_call(Chat *chat, Text id, Text name, json_t *arguments) {
    json_t *function = json_pack("{s:o, s:O*}", "name", chat_string(name), "arguments", arguments);
    json_t *call = json_pack("{s:o, s:s, s:o}", "id", chat_string(id), "type", "function",
                             "function", function);
    add_to_list(message_of(chat, "assistant"), "tool_calls", call);
}

void chat_add_result(Chat *chat, Text call_id, json_t *content) {
    json_array_append_new(chat->messages,
                          json_pack("{s:s, s:o, s:O*}", "role", "tool", "tool_call_id",
                                    chat_string(call_id), "content", content));
}

void chat_add_tool(Chat *chat, Text name, Text description, json_t *parameters, bool is_strict) {
    json_t *function = json_pack("{s:o, s:o, s:O*}", "name", chat_string(name), "description",
                                 chat_string(description), "parameters", parameters);
    if (is_strict) json_object_set_new(function, "strict", json_true());

    if (!chat->tools) chat->tools = json_array();
    json_array_append_new(chat->tools,
                          json_pack("{s:s, s:o}", "type", "function", "function", function));
}

bool chat_choose_tools(Chat *chat, Text word, const char *required, Error *err) {
    if (text_is(word, "none"))
        chat->tool_choice = TOOLS_NONE;
    else if (text_is(word, required))
        chat->tool_choice = TOOLS_REQUIRED;
    else if (!text_is(word, "auto"))
        return fail(err, "'tool_choice' must be auto, none, %s or one tool by name, not '%.40s'",
                    required, word.data);
    return true;
}

bool chat_require_tool(Chat *chat, const json_t *choice, Error *err) {
    Text name;
    if (!chat_read_text(choice, "name", &name, err)) return fail_in(err, "in 'tool_choice'");

    chat->tool_choice = TOOLS_REQUIRED;
    chat->tool_name = name.data;
    return true;
}

bool json_format_read(const json_t *format, const char *name, JsonFormat *json, Error *err) {
    Text type = json_member_text(format, "type");
    if (!format || text_is(type, "text")) return true;

    json->is_wanted = true;
    if (text_is(type, "json_object")) return true;
    if (!text_is(type, "json_schema"))
        return fail(err, "'%s' needs a 'type' of text, json_object or json_schema", name);

    const json_t *inner = json_member(format, "json_schema");
    json->schema = json_member(inner ? inner : format, "schema");
    return json->schema || fail(err, "'%s' of type json_schema needs a 'schema'", name);
}

bool chat_read_text(const json_t *object, const char *key, Text *text, Error *err) {
    const json_t *value = json_member(object, key);
    *text = json_text(value);
    return json_is_string(value) ||
           fail(err, "'%s' must be a string, not %s", key, json_kind(value));
}

bool chat_read_object(const json_t *object, const char *key, json_t **member, Error *err) {
    *member = json_member(object, key);
    return !*member || json_is_object(*member) ||
           fail(err, "'%s' must be an object, not %s", key, json_kind(*member));
}

bool chat_read_array(const json_t *object, const char *key, json_t **member, Error *err) {
    *member = json_member(object, key);
    return !*member || json_is_array(*member) ||
           fail(err, "'%s' must be an array, not %s", key, json_kind(*member));
}
