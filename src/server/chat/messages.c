#include "server/chat/messages.h"

#include "text/reply/parser.h"

/* Templates test whether a key is there, and clients send back the nulls that they were given. */
static void drop_nulls(json_t *object) {
    void *next;
    for (void *at = json_object_iter(object); at; at = next) {
        next = json_object_iter_next(object, at);
        if (json_is_null(json_object_iter_value(at)))
            json_object_del(object, json_object_iter_key(at));
    }
}

static bool prepare_role(json_t *message, Error *err) {
    static const char *const roles[] = {"system", "user", "assistant", "tool"};
    Text role = json_member_text(message, "role");

    /* Most templates drop a developer's message without a word. */
    if (text_is(role, "developer")) {
        json_object_set_new(message, "role", json_string("system"));
        return true;
    }

    for (size_t i = 0; i < COUNT(roles); i++)
        if (text_is(role, roles[i])) return true;
    return fail(err, "'role' must be system, developer, user, assistant or tool, not '%.40s'",
                role.data);
}

static bool read_part(const json_t *part, Text *text, Error *err) {
    Text type = json_is_string(part) ? text_of("text") : json_member_text(part, "type");
    if (!text_is(type, "text") && !text_is(type, "refusal")) return chat_refuse_content(type, err);

    const json_t *string = json_is_string(part) ? part : json_member(part, type.data);
    if (!json_is_string(string))
        return fail(err, "a part of type '%s' needs a string in '%s'", type.data, type.data);

    *text = json_text(string);
    return true;
}

static bool join_parts(const Call *call, const json_t *parts, Text *joined, Error *err) {
    size_t count = json_array_size(parts);
    size_t capacity = 1;
    Text text = {0};

    for (size_t i = 0; i < count; i++) {
        if (!read_part(json_array_get(parts, i), &text, err)) return false;
        capacity += text.length + 1;
    }

    char *storage = call_take(call, capacity, 1, err);
    if (!storage) return false;
    Buffer out = buffer_over(storage, capacity);

    for (size_t i = 0; i < count; i++) {
        if (!read_part(json_array_get(parts, i), &text, err)) return false;
        if (i > 0) buffer_add_char(&out, '\n');
        buffer_add(&out, text);
    }

    *joined = buffer_text(&out);
    return true;
}

/* Always a string, which is the one form that every template takes. */
static bool prepare_content(const Call *call, json_t *message, Error *err) {
    const json_t *content = json_member(message, "content");
    if (json_is_string(content)) return true;

    if (content && !json_is_array(content))
        return fail(err, "'content' must be a string, an array of parts or null, not %s",
                    json_kind(content));

    Text text = text_of("");
    if (content && !join_parts(call, content, &text, err)) return false;

    json_object_set_new(message, "content", chat_string(text));
    return true;
}

/* `list` is tools or tool calls. */
static bool check_functions(const json_t *list, const char *name, Error *err) {
    if (!json_is_array(list))
        return fail(err, "'%s' must be an array, not %s", name, json_kind(list));

    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *function = json_member(json_array_get(list, i), "function");
        if (!json_is_string(json_member(function, "name")))
            return fail(err, "item %zu of '%s' needs a 'function' with a 'name'", i, name);
    }
    return true;
}

static bool check_tools(const json_t *tools, Error *err) {
    if (!check_functions(tools, "tools", err)) return false;

    for (size_t i = 0; i < json_array_size(tools); i++) {
        Text name = json_member_text(json_member(json_array_get(tools, i), "function"), "name");
        if (!reply_can_name_tool(name))
            return fail(err,
                        "a tool cannot be named '%.100s'; use 1 to %d letters, digits, '_' and '-'",
                        name.data, REPLY_NAME_BYTES_MAX);
    }
    return true;
}

/* Clients and templates each use one of three names for past reasoning. */
static void prepare_reasoning(json_t *message) {
    json_t *reasoning = json_member(message, "reasoning_content");
    if (json_is_string(json_array_get(reasoning, 0))) reasoning = chat_joined_all(reasoning, "\n");

    if (!reasoning) reasoning = json_member(message, "thinking");
    if (!reasoning) reasoning = json_member(message, "reasoning");
    if (!reasoning) return;

    json_object_set(message, "reasoning_content", reasoning);
    if (!json_member(message, "thinking")) json_object_set(message, "thinking", reasoning);
}

static bool prepare_message(const Call *call, json_t *message, Error *err) {
    if (!json_is_object(message))
        return fail(err, "a message must be an object, not %s", json_kind(message));

    drop_nulls(message);
    prepare_reasoning(message);
    if (!prepare_role(message, err) || !prepare_content(call, message, err)) return false;

    const json_t *tool_calls = json_member(message, "tool_calls");
    if (tool_calls && !check_functions(tool_calls, "tool_calls", err)) return false;
    if (json_array_size(tool_calls) == 0) json_object_del(message, "tool_calls");
    return true;
}

/* Arguments that are not a JSON object stay as the model wrote them. */
static bool decode_arguments(const Call *call, json_t *function, Error *err) {
    const json_t *arguments = json_member(function, "arguments");
    if (arguments && !json_is_string(arguments)) return true;

    Text text = json_text(arguments);
    json_t *decoded = text.length == 0 ? json_object() : json_parse(text, call->workspace, err);
    if (!decoded) return err->kind != ERROR_NO_ROOM;

    if (json_is_object(decoded)) json_object_set_new(function, "arguments", decoded);
    return true;
}

json_t *messages_decode_arguments(const Call *call, json_t *messages, Error *err) {
    json_t *decoded = json_copy(messages);

    for (size_t at = 0; at < json_array_size(messages); at++) {
        if (!json_member(json_array_get(messages, at), "tool_calls")) continue;

        json_t *message = json_deep_copy(json_array_get(messages, at));
        json_array_set_new(decoded, at, message);

        const json_t *calls = json_member(message, "tool_calls");
        for (size_t i = 0; i < json_array_size(calls); i++)
            if (!decode_arguments(call, json_member(json_array_get(calls, i), "function"), err))
                return NULL;
    }
    return decoded;
}

bool messages_encode_arguments(json_t *messages) {
    bool has_calls = false;

    for (size_t at = 0; at < json_array_size(messages); at++) {
        const json_t *calls = json_member(json_array_get(messages, at), "tool_calls");

        for (size_t i = 0; i < json_array_size(calls); i++) {
            json_t *function = json_member(json_array_get(calls, i), "function");
            const json_t *arguments = json_member(function, "arguments");
            has_calls = true;

            if (json_is_object(arguments))
                json_object_set_new(function, "arguments", json_string(json_dumps(arguments, 0)));
        }
    }
    return has_calls;
}

bool messages_prepare(const Call *call, Chat *chat, Error *err) {
    size_t count = json_array_size(chat->messages);
    if (count == 0) return fail(err, "'messages' must be an array of at least one message");

    for (size_t i = 0; i < count; i++)
        if (!prepare_message(call, json_array_get(chat->messages, i), err))
            return fail_in(err, "in messages[%zu]", i);
    return !chat->tools || check_tools(chat->tools, err);
}
