#include "text/reply/call.h"

#include "base/json_writer.h"
#include "base/scan.h"
#include "base/utf8.h"
#include "text/reply/harmony.h"
#include "text/reply/markers.h"
#include "text/reply/parser.h"
#include "text/reply/take.h"

/* A byte takes at most six when it is escaped, and a key must fit in a piece. */
#define STRING_STEP_BYTES 320
#define KEY_BYTES_MAX STRING_STEP_BYTES
_Static_assert(6 * STRING_STEP_BYTES + 8 <= REPLY_PIECE_BYTES_MAX, "a step must fit in a piece");

static bool take_arguments(Text *rest, ToolCall *call) {
    return take_json(rest, &call->json) && call->json.data[0] == '{';
}

static bool take_member(Text *rest, ToolCall *call) {
    Text key;
    Text ignored;
    if (!take_json(rest, &key) || !take_literal(rest, ":")) return false;

    if (text_is(key, "\"name\"")) {
        if (call->name.length > 0 || !take_literal(rest, "\"")) return false;
        call->name = take_word(rest);
        return take_literal(rest, "\"");
    }
    if (text_is(key, "\"arguments\"") || text_is(key, "\"parameters\""))
        return call->json.length == 0 && take_arguments(rest, call);

    /* Anything else would be lost. */
    return (text_is(key, "\"id\"") || text_is(key, "\"type\"")) && take_json(rest, &ignored);
}

/* {"name": "add", "arguments": {"a": 1}} */
static bool take_call_object(Text *rest, ToolCall *call) {
    if (!take_literal(rest, "{")) return false;

    do {
        if (!take_member(rest, call)) return false;
    } while (take_literal(rest, ","));

    if (call->json.length == 0) call->json = text_of("{}");
    return take_literal(rest, "}");
}

static bool starts_object(Text text) {
    return take_literal(&text, "{");
}

typedef struct Parameter {
    Text key;
    Text value;
} Parameter;

/* Qwen puts a value on lines of its own; other blanks belong to the value. */
static Text without_outer_line_ends(Text value) {
    if (text_starts_with(value, text_of("\n"))) value = text_after(value, 1);
    if (text_ends_with(value, text_of("\n"))) value.length--;
    return value;
}

static bool take_parameter(Text *rest, CallStyle style, Parameter *parameter) {
    if (style == CALLS_GLM)
        return take_literal(rest, "<arg_key>") && take_until(rest, "</arg_key>", &parameter->key) &&
               take_literal(rest, "<arg_value>") &&
               take_until(rest, "</arg_value>", &parameter->value);

    if (!take_literal(rest, "<parameter=") || !take_until(rest, ">", &parameter->key) ||
        !take_until(rest, "</parameter>", &parameter->value))
        return false;

    parameter->value = without_outer_line_ends(parameter->value);
    return true;
}

static bool is_key(Text key) {
    return key.length <= KEY_BYTES_MAX && !text_contains(key, "<");
}

/* A forced call has JSON in place of the tags. */
static bool take_parameters(Text *rest, const char *closer, ToolCall *call) {
    if (starts_object(*rest)) return take_arguments(rest, call);

    call->parameters = *rest;
    call->has_parameters_left = true;

    while (!take_literal(rest, closer)) {
        Parameter parameter;
        if (!take_parameter(rest, call->style, &parameter) || !is_key(parameter.key)) return false;
    }
    return true;
}

/* Models of every style with this tag fall back on Hermes's JSON now and then. */
static bool take_tagged_call(Text *rest, ToolCall *call) {
    take_literal(rest, "<tool_call>");
    if (call->style == CALLS_HERMES || starts_object(*rest)) return take_call_object(rest, call);

    if (call->style == CALLS_GLM) {
        call->name = take_word(rest);
        return take_parameters(rest, "</tool_call>", call);
    }

    if (!take_literal(rest, "<function=")) return false;
    call->name = take_word(rest);
    return take_literal(rest, ">") && take_parameters(rest, "</function>", call);
}

/* Nothing but its name tells a call from an answer in JSON. */
static bool take_llama_call(Text *rest, const Toolbox *toolbox, ToolCall *call) {
    bool is_marked = take_literal(rest, "<|python_tag|>");
    return take_call_object(rest, call) && (is_marked || toolbox_has(toolbox, call->name));
}

static bool take_mistral_call(Text *rest, ToolCall *call) {
    take_literal(rest, "[TOOL_CALLS]");
    if (take_literal(rest, "[") || starts_object(*rest)) return take_call_object(rest, call);

    call->name = take_word(rest);
    if (take_literal(rest, "[CALL_ID]")) take_word(rest);
    take_literal(rest, "[ARGS]");
    return take_arguments(rest, call);
}

/* V3 has the call's type before the separator, and V3.1 its name. */
static bool take_deepseek_call(Text *rest, ToolCall *call) {
    take_literal(rest, DEEPSEEK_CALLS_OPEN);
    take_literal(rest, DEEPSEEK_CALL_OPEN);
    call->name = take_word(rest);
    if (!take_literal(rest, DEEPSEEK_SEPARATOR)) return false;

    if (text_is(call->name, "function") && !starts_object(*rest)) {
        call->name = take_word(rest);
        take_literal(rest, "```json");
    }
    return take_arguments(rest, call);
}

/* Other recipients, such as "browser.search", are no tools of the client's unless it lists them. */
static bool take_harmony_call(Text *rest, const Toolbox *toolbox, ToolCall *call) {
    HarmonyHeader header;
    if (!harmony_take_header(rest, &header)) return false;

    call->name = header.recipient;
    return (take_literal(&call->name, "functions.") || toolbox_has(toolbox, call->name)) &&
           take_arguments(rest, call);
}

static bool take_call(Text *rest, const Toolbox *toolbox, ToolCall *call) {
    switch (call->style) {
    case CALLS_HERMES:
    case CALLS_QWEN_XML:
    case CALLS_GLM: return take_tagged_call(rest, call);
    case CALLS_LLAMA: return take_llama_call(rest, toolbox, call);
    case CALLS_MISTRAL_LIST:
    case CALLS_MISTRAL: return take_mistral_call(rest, call);
    case CALLS_DEEPSEEK_V3:
    case CALLS_DEEPSEEK_V3_1: return take_deepseek_call(rest, call);
    case CALLS_HARMONY: return take_harmony_call(rest, toolbox, call);
    }
    return false;
}

bool tool_call_read(ToolCall *call, CallStyle style, Text text, const Toolbox *toolbox) {
    *call = (ToolCall){.style = style};

    return toolbox->count > 0 && utf8_is_valid(text) && take_call(&text, toolbox, call) &&
           text.length == 0 && call->name.length > 0 && call->name.length <= REPLY_NAME_BYTES_MAX;
}

/* Templates print these with Python's str(), and so the models do. */
static Text translate_python(Text value) {
    if (text_is(value, "True")) return text_of("true");
    if (text_is(value, "False")) return text_of("false");
    return text_is(value, "None") ? text_of("null") : value;
}

static ValueKind kind_of_json(Text json) {
    switch (json.data[0]) {
    case '"': return VALUE_STRING;
    case '[': return VALUE_ARRAY;
    case '{': return VALUE_OBJECT;
    case 'n': return VALUE_NULL;
    case 't':
    case 'f': return VALUE_BOOLEAN;
    default: return VALUE_NUMBER;
    }
}

/* The JSON that a bare value stands for, or empty when it stands for itself as a string. */
static Text json_of_bare_value(Text value, unsigned kinds) {
    Text rest = translate_python(text_trim_blanks(value));
    Text json;
    if (!take_json(&rest, &json) || rest.length > 0) return text_of("");

    ValueKind kind = kind_of_json(json);
    bool is_string = kind == VALUE_STRING || ((kinds & VALUE_STRING) && !(kinds & kind));
    return is_string ? text_of("") : json;
}

static void write_next_key(ToolCall *call, const Toolbox *toolbox, Buffer *piece) {
    Parameter parameter;
    if (!take_parameter(&call->parameters, call->style, &parameter)) {
        buffer_add_string(piece, call->is_open ? "}" : "{}");
        call->has_parameters_left = false;
        return;
    }

    Text key = text_trim_blanks(parameter.key);
    buffer_add_string(piece, call->is_open ? ", " : "{");
    json_put_text(&(JsonWriter){.out = piece}, NULL, key);
    call->is_open = true;

    call->json = json_of_bare_value(parameter.value, toolbox_kinds(toolbox, call->name, key));
    call->in_string = call->json.length == 0;
    call->string = parameter.value;
    buffer_add_string(piece, call->in_string ? ": \"" : ": ");
}

static void write_more_string(ToolCall *call, Buffer *piece) {
    JsonWriter writer = {.out = piece};
    json_continue_string(&writer, take_characters(&call->string, STRING_STEP_BYTES));

    call->in_string = call->string.length > 0;
    if (!call->in_string) json_end_string(&writer);
}

Text tool_call_next_arguments(ToolCall *call, const Toolbox *toolbox, Buffer *piece) {
    if (call->json.length > 0) return take_characters(&call->json, REPLY_PIECE_BYTES_MAX);

    if (call->in_string)
        write_more_string(call, piece);
    else if (call->has_parameters_left)
        write_next_key(call, toolbox, piece);

    CHECK(!piece->overflowed);
    return buffer_text(piece);
}
