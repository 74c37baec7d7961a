#include "text/jinja/value.h"

#include "base/utf8.h"
#include "text/jinja/render.h"

static const char *const TYPE_NAMES[] = {
    [VALUE_ABSENT] = "NoneType",
    [VALUE_UNDEFINED] = "Undefined",
    [VALUE_NONE] = "NoneType",
    [VALUE_BOOL] = "bool",
    [VALUE_INT] = "int",
    [VALUE_FLOAT] = "float",
    [VALUE_STRING] = "str",
    [VALUE_LIST] = "list",
    [VALUE_TUPLE] = "tuple",
    [VALUE_KEYS] = "dict_keys",
    [VALUE_VALUES] = "dict_values",
    [VALUE_ITEMS] = "dict_items",
    [VALUE_DICT] = "dict",
    [VALUE_RANGE] = "range",
    [VALUE_GENERATOR] = "generator",
    [VALUE_NAMESPACE] = "Namespace",
    [VALUE_LOOP] = "LoopContext",
    [VALUE_MACRO] = "Macro",
    [VALUE_FUNCTION] = "function",
    [VALUE_METHOD] = "builtin_function_or_method",
};

const char *value_type(Value value) {
    return TYPE_NAMES[value.kind];
}

bool value_is_true(Value value) {
    switch (value.kind) {
    case VALUE_ABSENT:
    case VALUE_UNDEFINED:
    case VALUE_NONE: return false;
    case VALUE_BOOL:
    case VALUE_INT: return value.integer != 0;
    case VALUE_FLOAT: return value.real != 0;
    default: return !value_has_length(value) || value.length > 0;
    }
}

bool value_has_length(Value value) {
    return value.kind == VALUE_STRING || value_is_list_or_tuple(value) || value_is_view(value) ||
           value.kind == VALUE_DICT || value.kind == VALUE_RANGE || value.kind == VALUE_UNDEFINED;
}

size_t value_length(Render *render, Value value) {
    if (!value_has_length(value))
        render_fail(render, "object of type '%s' has no len()", value_type(value));

    if (value.kind == VALUE_UNDEFINED) return 0;
    if (value.kind != VALUE_STRING) return value.length;

    render_spend_scan(render, value.length);
    return utf8_count(value_text(value));
}

static _Noreturn void wrong_type(Render *render, const char *wanted, Value value) {
    value_expect_defined(render, value);
    render_fail(render, "expected %s, not '%s'", wanted, value_type(value));
}

int64_t value_expect_integer(Render *render, Value value) {
    if (!value_is_integer(value)) wrong_type(render, "an integer", value);
    return value.integer;
}

double value_expect_number(Render *render, Value value) {
    if (!value_is_number(value)) wrong_type(render, "a number", value);
    return value.kind == VALUE_FLOAT ? value.real : (double)value.integer;
}

Text value_expect_string(Render *render, Value value) {
    if (value.kind != VALUE_STRING) wrong_type(render, "a string", value);
    return value_text(value);
}

int64_t value_integer_or(Render *render, Value argument, int64_t fallback) {
    return argument.kind == VALUE_ABSENT ? fallback : value_expect_integer(render, argument);
}

Value undefined_value(Value object, Value name) {
    Value undefined = value_as(VALUE_UNDEFINED, name);
    undefined.missing_from = object.kind;
    return undefined;
}

Value undefined_because(const char *message) {
    Value undefined = undefined_value(ABSENT, literal_value(message));
    undefined.trait = TRAIT_EXPLAINED;
    return undefined;
}

void value_expect_defined(Render *render, Value value) {
    if (value.kind != VALUE_UNDEFINED) return;

    Text name = value_text(value);
    const char *type = TYPE_NAMES[value.missing_from];

    if (value.trait == TRAIT_EXPLAINED) render_fail(render, "%.*s", QUOTED(name));
    if (value.trait == TRAIT_FORBIDDEN)
        render_fail(render, "access to attribute '%.*s' of '%s' object is unsafe", QUOTED(name),
                    type);

    if (value.missing_from == VALUE_ABSENT)
        render_fail(render, "'%.*s' is undefined", QUOTED(name));
    if (value.missing_from == VALUE_NONE)
        render_fail(render, "'None' has no attribute '%.*s'", QUOTED(name));
    render_fail(render, "'%s object' has no attribute '%.*s'", type, QUOTED(name));
}
