#include "text/jinja/collection.h"
#include "text/jinja/format.h"
#include "text/jinja/numeral.h"
#include "text/jinja/operator.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

typedef struct Braces {
    Render *render;
    Value format;
    Arguments arguments;
    size_t unnumbered_fields;
    bool has_numbered_field;
} Braces;

static Value expand(Braces *braces, Text rest);

static Text take_until(Text *rest, const char *stops) {
    Text taken = {rest->data, 0};

    for (Text probe = *rest; rest->length > 0 && !format_take(&probe, stops); probe = *rest) {
        *rest = text_after(*rest, 1);
        taken.length++;
    }
    return taken;
}

/* After an opening brace: takes its partner, and returns what lay between. */
static Text take_field(Render *render, Text *rest) {
    size_t open = 1;

    for (size_t i = 0; i < rest->length; i++) {
        if (rest->data[i] == '{') open++;
        if (rest->data[i] != '}' || --open > 0) continue;

        Text field = {rest->data, i};
        *rest = text_after(*rest, i + 1);
        return field;
    }
    render_fail(render, "a '{' in a format has no '}'");
}

static Value index_or_name(const Braces *braces, Text text) {
    Text rest = text;
    size_t index = format_take_number(braces->render, &rest);

    bool is_index = text.length > 0 && rest.length == 0;
    return is_index ? int_value((int64_t)index) : string_part(braces->format, text);
}

static Value find_argument(Braces *braces, Text name) {
    Render *render = braces->render;
    Value key = index_or_name(braces, name);

    if (key.kind == VALUE_INT) braces->has_numbered_field = true;
    if (name.length == 0) key = int_value((int64_t)braces->unnumbered_fields++);
    if (braces->has_numbered_field && braces->unnumbered_fields > 0)
        render_fail(render, "a format cannot mix numbered and unnumbered fields");

    Value positional = braces->arguments.positional;
    Value found = key.kind == VALUE_STRING ? dict_get(render, braces->arguments.keywords, key)
                  : key.integer < positional.length ? positional.items[key.integer]
                                                    : ABSENT;

    if (found.kind == VALUE_ABSENT) render_fail(render, "no argument for '{%.*s}'", QUOTED(name));
    return found;
}

/* Reads a name such as "0.role" or "tool[name]". */
static Value take_value(Braces *braces, Text *field) {
    Render *render = braces->render;
    Value value = find_argument(braces, take_until(field, ".[!:"));

    for (char step; (step = format_take(field, ".["));) {
        render_spend(render, 4);

        if (step == '.') {
            Value name = string_part(braces->format, take_until(field, ".[!:"));
            value = value_attribute(render, value, name);
        } else {
            value = value_item(render, value, index_or_name(braces, take_until(field, "]")));
            if (!format_take(field, "]")) render_fail(render, "a '[' in a format has no ']'");
        }
    }
    return value;
}

static FormatSpec parse_spec(Render *render, Text text, bool is_string) {
    FormatSpec spec = {0};
    Text rest = text;

    Text after_fill = text_after(text, utf8_decode(text).length);
    spec.align = format_take(&after_fill, "<>^=");
    if (spec.align) {
        spec.fill = (Text){text.data, utf8_decode(text).length};
        rest = after_fill;
    } else {
        spec.align = format_take(&rest, "<>^=");
    }

    spec.sign = format_take(&rest, "+- ");
    spec.alternate = format_take(&rest, "#");
    if (spec.fill.length == 0 && format_take(&rest, "0")) {
        spec.fill = text_of("0");
        if (!spec.align && !is_string) spec.align = '=';
    }

    spec.width = format_take_number(render, &rest);
    spec.grouping = format_take(&rest, ",_");
    spec.has_precision =
        numeral_digits_length(text_after(rest, rest.length > 0), 10) > 0 && format_take(&rest, ".");
    if (spec.has_precision) spec.precision = format_take_number(render, &rest);
    spec.type = format_take(&rest, "sbcdoxXeEfFgG%");

    if (rest.length > 0) render_fail(render, "the format '%.*s' is not supported", QUOTED(text));
    return spec;
}

static bool spec_suits(const FormatSpec *spec, Value value) {
    bool is_numeric = spec->sign || spec->alternate || spec->grouping;
    if (value.kind == VALUE_STRING) return !is_numeric && spec->align != '=';
    if (spec->type == 'c' && is_numeric) return false;

    bool stays_integer = value_is_integer(value) && (!spec->type || strchr("bcdoxX", spec->type));
    return !stays_integer || !spec->has_precision;
}

static void output_replacement(Braces *braces, Text field) {
    Render *render = braces->render;
    Value value = take_value(braces, &field);

    if (format_take(&field, "!")) {
        char conversion = format_take(&field, "sr");
        if (!conversion) render_fail(render, "only the conversions !s and !r are supported");
        value = conversion == 's' ? value_to_string(render, value) : value_to_repr(render, value);
    }

    if (field.length > 0 && !format_take(&field, ":"))
        render_fail(render, "unexpected '%.*s' in a format", QUOTED(field));

    Text text = value_text(expand(braces, field));
    if (text.length == 0) {
        output_value(render, value);
        return;
    }

    FormatSpec spec = parse_spec(render, text, value.kind == VALUE_STRING);
    if (!spec_suits(&spec, value))
        render_fail(render, "the format '%.*s' does not suit '%s'", QUOTED(text),
                    value_type(value));
    output_field(render, value, &spec);
}

static Value expand(Braces *braces, Text rest) {
    Render *render = braces->render;
    size_t mark = output_mark(render);

    render_descend(render);
    render_spend(render, 4 * rest.length);

    while (rest.length > 0) {
        output_text(render, take_until(&rest, "{}"));

        char brace = format_take(&rest, "{}");
        if (!brace) break;

        if (format_take(&rest, brace == '{' ? "{" : "}"))
            output_character(render, (uint8_t)brace);
        else if (brace == '{')
            output_replacement(braces, take_field(render, &rest));
        else
            render_fail(render, "a '}' in a format has no '{'");
    }

    render_ascend(render);
    return output_take(render, mark);
}

Value format_braces(Render *render, Value format, Arguments arguments) {
    string_expect_plain(render, format, "format");

    Braces braces = {.render = render, .format = format, .arguments = arguments};
    return expand(&braces, value_text(format));
}
