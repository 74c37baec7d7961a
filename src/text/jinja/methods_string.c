/* methods_string.c: the methods of Python's str. */
#include "text/jinja/builtin.h"
#include "text/jinja/collection.h"
#include "text/jinja/format.h"
#include "text/jinja/operator.h"
#include "text/jinja/strings.h"

typedef enum CharacterClass {
    CLASS_SPACE,
    CLASS_LETTER,
    CLASS_DECIMAL,
    CLASS_DIGIT,
    CLASS_NUMERIC,
    CLASS_ALPHANUMERIC,
    CLASS_ASCII,
    CLASS_PRINTABLE,
} CharacterClass;

static const struct {
    bool (*holds)(uint32_t code);
    bool when_empty;
} CLASSES[] = {
    [CLASS_SPACE] = {unicode_is_space, false},
    [CLASS_LETTER] = {unicode_is_letter, false},
    [CLASS_DECIMAL] = {unicode_is_decimal, false},
    [CLASS_DIGIT] = {unicode_is_digit, false},
    [CLASS_NUMERIC] = {unicode_is_numeric, false},
    [CLASS_ALPHANUMERIC] = {unicode_is_alphanumeric, false},
    [CLASS_ASCII] = {unicode_is_ascii, true},
    [CLASS_PRINTABLE] = {unicode_is_printable, true},
};

static Value method_is_class(const Call *call) {
    Text rest = value_text(call->self);
    if (rest.length == 0) return bool_value(CLASSES[call->variant].when_empty);

    while (rest.length > 0) {
        render_spend(call->render, 3);
        if (!CLASSES[call->variant].holds(unicode_take_first(&rest))) return bool_value(false);
    }
    return bool_value(true);
}

static Value method_is_case(const Call *call) {
    return bool_value(string_is_in_case(call->render, value_text(call->self), call->variant));
}

static Value method_case(const Call *call) {
    return string_in_case(call->render, call->self, call->variant);
}

static Value method_strip(const Call *call) {
    return string_strip(call->render, call->self, call->args[0], call->variant);
}

/* What the optional start and end, the second and third arguments, leave of the string.
 * False when they cross, where not even the empty string is found. */
static bool find_window(const Call *call, Text *window) {
    Render *render = call->render;
    Value start = call->args[1];
    *window = value_text(value_slice(render, call->self, start, call->args[2], NONE));
    if (window->length > 0 || !value_is_given(start)) return true;

    Value head = value_slice(render, call->self, NONE, call->args[2], NONE);
    return window->data <= head.bytes + head.length &&
           start.integer <= (int64_t)value_length(render, call->self);
}

static bool has_affix(Render *render, Text text, Text affix, Side side) {
    if (affix.length > text.length) return false;

    render_spend_copy(render, affix.length);
    size_t start = side == SIDE_LEFT ? 0 : text.length - affix.length;
    return text_starts_with(text_after(text, start), affix);
}

static Value method_has_affix(const Call *call) {
    Render *render = call->render;
    bool has_several = call->args[0].kind == VALUE_TUPLE;
    const Value *affixes = has_several ? call->args[0].items : call->args;
    size_t count = has_several ? call->args[0].length : 1;

    Text window;
    bool is_open = find_window(call, &window);

    for (size_t i = 0; i < count; i++) {
        render_spend(render, 1);
        Text affix = value_expect_string(render, affixes[i]);
        if (is_open && has_affix(render, window, affix, call->variant)) return bool_value(true);
    }
    return bool_value(false);
}

static Value method_remove_affix(const Call *call) {
    Text text = value_text(call->self);
    Text affix = value_expect_string(call->render, call->args[0]);
    if (!has_affix(call->render, text, affix, call->variant)) return call->self;

    size_t start = call->variant == SIDE_LEFT ? affix.length : 0;
    return string_part(call->self, (Text){text.data + start, text.length - affix.length});
}

static Value method_find(const Call *call) {
    Render *render = call->render;
    Text needle = value_expect_string(render, call->args[0]);

    Text window;
    if (!find_window(call, &window)) return int_value(-1);

    size_t at = string_search(render, window, needle, call->variant);
    if (at == NOT_FOUND) return int_value(-1);

    Text before = {call->self.bytes, (size_t)(window.data - call->self.bytes) + at};
    return int_value((int64_t)value_length(render, string_value(before)));
}

static Value method_index(const Call *call) {
    Value index = method_find(call);
    if (index.integer < 0) render_fail(call->render, "substring not found");
    return index;
}

static Value method_count(const Call *call) {
    Render *render = call->render;
    Text needle = value_expect_string(render, call->args[0]);

    Text rest;
    if (!find_window(call, &rest)) return int_value(0);
    if (needle.length == 0) return int_value((int64_t)value_length(render, string_value(rest)) + 1);

    int64_t count = 0;
    for (size_t at; (at = string_search(render, rest, needle, SIDE_LEFT)) != NOT_FOUND; count++)
        rest = text_after(rest, at + needle.length);
    return int_value(count);
}

static Value method_replace(const Call *call) {
    Render *render = call->render;
    string_expect_plain(render, call->self, "replace");

    Text old = value_expect_string(render, call->args[0]);
    Text new = value_expect_string(render, call->args[1]);
    return string_replace(render, value_text(call->self), old, new,
                          value_integer_or(render, call->args[2], -1));
}

static Value method_join(const Call *call) {
    Render *render = call->render;
    string_expect_plain(render, call->self, "join");

    Iterator iterator = iterator_over(render, call->args[0]);
    size_t mark = output_mark(render);

    Value item;
    for (size_t i = 0; iterator_next(render, &iterator, &item); i++) {
        if (i > 0) output_text(render, value_text(call->self));
        output_text(render, value_expect_string(render, item));
    }
    return output_take(render, mark);
}

static Value method_pad(const Call *call) {
    Render *render = call->render;
    Value fill = value_or(call->args[1], literal_value(" "));
    Text character = value_expect_string(render, fill);
    if (value_length(render, fill) != 1) render_fail(render, "the fill must be one character");

    return string_pad(render, call->self, value_expect_integer(render, call->args[0]), character,
                      call->variant);
}

static Value method_zfill(const Call *call) {
    Render *render = call->render;
    int64_t width = value_expect_integer(render, call->args[0]);
    if (width <= 0) return call->self;

    Text digits = value_text(call->self);
    Text sign = {digits.data, format_take(&digits, "+-") ? 1 : 0};
    Value padded = string_pad(render, string_part(call->self, digits), width - (int64_t)sign.length,
                              text_of("0"), SIDE_LEFT);

    return value_calculate(render, OPERATOR_ADD, string_part(call->self, sign), padded);
}

static Value method_format(const Call *call) {
    return format_braces(call->render, call->self, call->rest);
}

#define ONE .parameters = {UNNAMED}
#define ONE_REQUIRED ONE, .required = 1
#define SEARCH .parameters = {UNNAMED, UNNAMED, UNNAMED}, .required = 1
#define PADDING .parameters = {UNNAMED, UNNAMED}, .required = 1

static const Builtin METHODS[] = {
    {"split", method_split, SIDE_LEFT, .parameters = {"sep", "maxsplit"}},
    {"rsplit", method_split, SIDE_RIGHT, .parameters = {"sep", "maxsplit"}},
    {"splitlines", method_splitlines, .parameters = {"keepends"}},
    {"partition", method_partition, SIDE_LEFT, ONE_REQUIRED},
    {"rpartition", method_partition, SIDE_RIGHT, ONE_REQUIRED},
    {"strip", method_strip, SIDE_BOTH, ONE},
    {"lstrip", method_strip, SIDE_LEFT, ONE},
    {"rstrip", method_strip, SIDE_RIGHT, ONE},
    {"startswith", method_has_affix, SIDE_LEFT, SEARCH},
    {"endswith", method_has_affix, SIDE_RIGHT, SEARCH},
    {"removeprefix", method_remove_affix, SIDE_LEFT, ONE_REQUIRED},
    {"removesuffix", method_remove_affix, SIDE_RIGHT, ONE_REQUIRED},
    {"find", method_find, SIDE_LEFT, SEARCH},
    {"rfind", method_find, SIDE_RIGHT, SEARCH},
    {"index", method_index, SIDE_LEFT, SEARCH},
    {"rindex", method_index, SIDE_RIGHT, SEARCH},
    {"count", method_count, SEARCH},
    {"replace", method_replace, .parameters = {UNNAMED, UNNAMED, UNNAMED}, .required = 2},
    {"join", method_join, ONE_REQUIRED},
    {"format", method_format, .variadic = true},
    {"center", method_pad, SIDE_BOTH, PADDING},
    {"ljust", method_pad, SIDE_RIGHT, PADDING},
    {"rjust", method_pad, SIDE_LEFT, PADDING},
    {"zfill", method_zfill, ONE_REQUIRED},

    {"lower", method_case, .variant = STYLE_LOWER},
    {"upper", method_case, .variant = STYLE_UPPER},
    {"capitalize", method_case, .variant = STYLE_CAPITALIZE},
    {"title", method_case, .variant = STYLE_TITLE},
    {"swapcase", method_case, .variant = STYLE_SWAP},
    {"islower", method_is_case, .variant = STYLE_LOWER},
    {"isupper", method_is_case, .variant = STYLE_UPPER},
    {"istitle", method_is_case, .variant = STYLE_TITLE},
    {"isspace", method_is_class, .variant = CLASS_SPACE},
    {"isalpha", method_is_class, .variant = CLASS_LETTER},
    {"isdecimal", method_is_class, .variant = CLASS_DECIMAL},
    {"isdigit", method_is_class, .variant = CLASS_DIGIT},
    {"isnumeric", method_is_class, .variant = CLASS_NUMERIC},
    {"isalnum", method_is_class, .variant = CLASS_ALPHANUMERIC},
    {"isascii", method_is_class, .variant = CLASS_ASCII},
    {"isprintable", method_is_class, .variant = CLASS_PRINTABLE},

    {.name = "casefold"},
    {.name = "encode"},
    {.name = "expandtabs"},
    {.name = "format_map"},
    {.name = "isidentifier"},
    {.name = "maketrans"},
    {.name = "translate"},
};

const BuiltinTable JINJA_STRING_METHODS = {METHODS, COUNT(METHODS)};
