#include "server/responses/tools.h"

#define SPACE_SEPARATOR "__"

/* In {"input": "..."} the value lies after the third quote. */
#define QUOTES_BEFORE_INPUT 3

static bool has_type(const json_t *tool, const char *type) {
    return text_is(json_member_text(tool, "type"), type);
}

json_t *tool_function_name(Text space, Text name) {
    return chat_joined(space, SPACE_SEPARATOR, name);
}

static json_t *custom_parameters(const json_t *tool) {
    Text grammar = json_member_text(json_member(tool, "format"), "definition");
    Text lead = text_of(grammar.length > 0 ? "Text in this grammar:" : "Free text.");

    return json_pack("{s:s, s:{s:{s:s, s:o}}, s:[s]}", "type", "object", "properties", "input",
                     "type", "string", "description", chat_joined(lead, "\n", grammar), "required",
                     "input");
}

static bool add_tool(Chat *chat, Text space, const json_t *tool, Error *err) {
    bool is_custom = has_type(tool, "custom");
    Text type;
    Text name;
    json_t *parameters;

    if (!chat_read_text(tool, "type", &type, err)) return false;
    if (!is_custom && !text_is(type, "function")) return true;

    if (!chat_read_text(tool, "name", &name, err) ||
        !chat_read_object(tool, "parameters", &parameters, err))
        return false;

    chat_add_tool(chat, json_text(tool_function_name(space, name)),
                  json_member_text(tool, "description"),
                  is_custom ? custom_parameters(tool) : parameters,
                  json_is_true(json_member(tool, "strict")));
    return true;
}

static bool add_entry(Chat *chat, const json_t *entry, Error *err) {
    if (!has_type(entry, "namespace")) return add_tool(chat, text_of(""), entry, err);

    json_t *members;
    if (!chat_read_array(entry, "tools", &members, err)) return false;

    for (size_t i = 0; i < json_array_size(members); i++)
        if (!add_tool(chat, json_member_text(entry, "name"), json_array_get(members, i), err))
            return false;
    return true;
}

static bool read_choice(const json_t *choice, Chat *chat, Error *err) {
    if (has_type(choice, "function") || has_type(choice, "custom"))
        return chat_require_tool(chat, choice, err);

    Text word = json_is_object(choice) ? json_member_text(choice, "type") : json_text(choice);
    return !choice || chat_choose_tools(chat, word, "required", err);
}

bool tools_translate(const json_t *body, Chat *chat, Error *err) {
    json_t *tools;
    bool is_parallel = true;
    if (!chat_read_array(body, "tools", &tools, err) ||
        !json_read_bool(body, "parallel_tool_calls", &is_parallel, err))
        return false;
    chat->allows_one_call = !is_parallel;

    for (size_t i = 0; i < json_array_size(tools); i++)
        if (!add_entry(chat, json_array_get(tools, i), err))
            return fail_in(err, "in tools[%zu]", i);
    return read_choice(json_member(body, "tool_choice"), chat, err);
}

static Text keep_text(Arena *arena, Text text) {
    return (Text){arena_keep(arena, text.data, text.length), text.length};
}

/* Counts them, and with `arena` lays their text out too. */
static uint32_t list_names(const json_t *tools, Arena *arena, ToolName *names) {
    uint32_t count = 0;

    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *entry = json_array_get(tools, i);
        bool is_space = has_type(entry, "namespace");
        const json_t *members = json_member(entry, "tools");
        size_t member_count = is_space ? json_array_size(members) : has_type(entry, "custom");

        for (size_t j = 0; j < member_count; j++, count++) {
            const json_t *tool = is_space ? json_array_get(members, j) : entry;
            if (!arena) continue;

            ToolName name = {.is_custom = has_type(tool, "custom")};
            name.space = keep_text(arena, is_space ? json_member_text(entry, "name") : text_of(""));
            name.name = keep_text(arena, json_member_text(tool, "name"));
            if (names) names[count] = name;
        }
    }
    return count;
}

ToolNames tool_names_layout(Arena *arena, const json_t *tools) {
    ToolName *names = arena_take(arena, list_names(tools, NULL, NULL), sizeof *names);
    return (ToolNames){names, list_names(tools, arena, names)};
}

static bool is_called(const ToolName *tool, Text function) {
    Text separator = text_of(tool->space.length > 0 ? SPACE_SEPARATOR : "");

    return function.length == tool->space.length + separator.length + tool->name.length &&
           text_starts_with(function, tool->space) && text_ends_with(function, tool->name) &&
           text_starts_with(text_after(function, tool->space.length), separator);
}

ToolName tool_names_find(ToolNames names, Text function) {
    for (uint32_t i = 0; i < names.count; i++)
        if (is_called(&names.names[i], function)) return names.names[i];
    return (ToolName){.space = text_of(""), .name = function};
}

Text input_reader_push(InputReader *reader, Text piece) {
    Text inside = {piece.data, 0};

    for (size_t i = 0; i < piece.length; i++) {
        bool is_quote = piece.data[i] == '"' && !reader->is_escaped;
        reader->is_escaped = piece.data[i] == '\\' && !reader->is_escaped;
        reader->quotes += is_quote;
        if (is_quote || reader->quotes != QUOTES_BEFORE_INPUT) continue;

        if (inside.length++ == 0) inside.data = piece.data + i;
    }
    return inside;
}
