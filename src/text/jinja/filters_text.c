/* filters_text.c: filters that make or reshape a string. */
#include "text/jinja/builtin.h"
#include "text/jinja/collection.h"
#include "text/jinja/format.h"
#include "text/jinja/operator.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

static Value filter_string(const Call *call) {
    return value_to_string(call->render, call->self);
}

static Value filter_safe(const Call *call) {
    Value string = filter_string(call);
    string.trait = TRAIT_SAFE;
    return string;
}

static Value filter_escape(const Call *call) {
    return string_escape(call->render, call->self);
}

static Value filter_forceescape(const Call *call) {
    return string_escape(call->render, value_as(VALUE_STRING, filter_string(call)));
}

static Value filter_case(const Call *call) {
    return string_in_case(call->render, filter_string(call), call->variant);
}

static bool separates_words(uint32_t code) {
    return unicode_is_space(code) || code == '-' || code == '(' || code == '{' || code == '[' ||
           code == '<';
}

/* Unlike the method, this leaves the letter after an apostrophe or a digit small. */
static Value filter_title(const Call *call) {
    Render *render = call->render;
    Text rest = value_text(filter_string(call));
    size_t mark = output_mark(render);

    while (rest.length > 0) {
        Text initial = rest;
        bool in_word = !separates_words(unicode_take_first(&rest));
        initial.length -= rest.length;

        Text tail = rest;
        while (in_word && rest.length > 0 && !separates_words(utf8_decode(rest).code))
            unicode_take_first(&rest);
        tail.length -= rest.length;

        output_in_case(render, initial, STYLE_UPPER);
        output_in_case(render, tail, STYLE_LOWER);
    }
    return output_take(render, mark);
}

static Value filter_trim(const Call *call) {
    return string_strip(call->render, filter_string(call), call->args[0], SIDE_BOTH);
}

static Value filter_replace(const Call *call) {
    Render *render = call->render;
    Text old = value_text(value_to_string(render, call->args[0]));
    Text new = value_text(value_to_string(render, call->args[1]));
    Value count = call->args[2];

    return string_replace(render, value_text(filter_string(call)), old, new,
                          value_is_given(count) ? value_expect_integer(render, count) : -1);
}

static Value filter_center(const Call *call) {
    int64_t width = value_integer_or(call->render, call->args[0], 80);
    return string_pad(call->render, filter_string(call), width, text_of(" "), SIDE_BOTH);
}

/* A string as it is, or that many spaces. */
static Text indentation_of(Render *render, Value width) {
    if (width.kind == VALUE_STRING) return value_text(width);
    return value_text(value_calculate(render, OPERATOR_MULTIPLY, literal_value(" "), width));
}

static Value filter_indent(const Call *call) {
    Render *render = call->render;
    Text indentation = indentation_of(render, value_or(call->args[0], int_value(4)));
    bool indents_first = value_is_true(call->args[1]);
    bool indents_blank = value_is_true(call->args[2]);

    value_expect_string(render, call->self);
    Text rest = value_text(string_concatenate(render, call->self, literal_value("\n")));
    size_t mark = output_mark(render);

    for (bool is_first = true; rest.length > 0; is_first = false) {
        Text line = string_take_line(render, &rest, false);

        if (!is_first) output_string(render, "\n");
        if (is_first ? indents_first : line.length > 0 || indents_blank)
            output_text(render, indentation);
        output_text(render, line);
    }

    Value indented = output_take(render, mark);
    indented.trait = call->self.trait;
    return indented;
}

static Value filter_truncate(const Call *call) {
    Render *render = call->render;
    int64_t limit = value_integer_or(render, call->args[0], 255);
    bool cuts_words = value_is_true(call->args[1]);
    Value end = value_or(call->args[2], literal_value("..."));
    int64_t leeway =
        value_is_given(call->args[3]) ? value_expect_integer(render, call->args[3]) : 5;

    int64_t end_length = (int64_t)value_length(render, end);
    if (limit < end_length || leeway < 0)
        render_fail(render, "'truncate' needs room for its ending, and a leeway of 0 or more");
    if ((int64_t)value_length(render, call->self) - limit <= leeway) return call->self;

    Text kept = value_expect_string(render, call->self);
    kept.length = string_offset(render, kept, limit - end_length);
    if (!cuts_words)
        kept.length = min_size(kept.length, string_search(render, kept, text_of(" "), SIDE_RIGHT));

    return value_calculate(render, OPERATOR_ADD, string_part(call->self, kept), end);
}

static Value filter_wordcount(const Call *call) {
    Text rest = value_text(filter_string(call));
    int64_t count = 0;
    render_spend(call->render, 3 * rest.length);

    for (bool was_in_word = false; rest.length > 0;) {
        bool in_word = unicode_is_word(unicode_take_first(&rest));
        count += in_word && !was_in_word;
        was_in_word = in_word;
    }
    return int_value(count);
}

static Value filter_format(const Call *call) {
    Arguments given = call->rest;
    if (given.positional.length > 0 && given.keywords.length > 0)
        render_fail(call->render, "'format' takes positional or keyword arguments, not both");

    Value operand =
        given.keywords.length > 0 ? given.keywords : value_as(VALUE_TUPLE, given.positional);
    return format_percent(call->render, filter_string(call), operand);
}

static Value filter_tojson(const Call *call) {
    Render *render = call->render;
    JsonStyle style = {
        .ascii_only = value_is_true(call->args[0]),
        .indents = value_is_given(call->args[1]) && call->self.kind != VALUE_STRING,
        .sort_keys = value_is_true(call->args[3]),
        .key_separator = text_of(": "),
    };

    style.item_separator = text_of(style.indents ? "," : ", ");
    if (style.indents) style.indentation = indentation_of(render, call->args[1]);

    if (value_is_given(call->args[2])) {
        Value separators = list_from(render, call->args[2]);
        if (separators.length != 2) render_fail(render, "'separators' must hold two strings");

        style.item_separator = value_expect_string(render, separators.items[0]);
        style.key_separator = value_expect_string(render, separators.items[1]);
    }
    return value_to_json(render, call->self, &style);
}

static const Builtin FILTERS[] = {
    {"string", .run = filter_string},
    {"safe", .run = filter_safe},
    {"escape", .run = filter_escape},
    {"e", .run = filter_escape},
    {"forceescape", .run = filter_forceescape},
    {"lower", filter_case, .variant = STYLE_LOWER},
    {"upper", filter_case, .variant = STYLE_UPPER},
    {"capitalize", filter_case, .variant = STYLE_CAPITALIZE},
    {"title", .run = filter_title},
    {"trim", filter_trim, .parameters = {"chars"}},
    {"replace", filter_replace, .parameters = {"old", "new", "count"}, .required = 2},
    {"center", filter_center, .parameters = {"width"}},
    {"indent", filter_indent, .parameters = {"width", "first", "blank"}},
    {"truncate", filter_truncate, .parameters = {"length", "killwords", "end", "leeway"}},
    {"wordcount", .run = filter_wordcount},
    {"format", filter_format, .variadic = true},
    {"tojson", filter_tojson, .parameters = {"ensure_ascii", "indent", "separators", "sort_keys"}},
};

const BuiltinTable JINJA_TEXT_FILTERS = {FILTERS, COUNT(FILTERS)};
