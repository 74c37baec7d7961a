#include "text/jinja/collection.h"
#include "text/jinja/format.h"
#include "text/jinja/operator.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

typedef struct Percent {
    Render *render;
    Value format;
    Text rest;
    Value operand;
    Value unused; /* A list of the arguments still to be formatted. */
} Percent;

static Value take_argument(Percent *percent) {
    Value unused = percent->unused;
    if (unused.length == 0) render_fail(percent->render, "not enough arguments for format string");

    percent->unused = list_part(unused, 1, unused.length - 1);
    return unused.items[0];
}

/* After the opening parenthesis of "%(key)s". */
static void select_by_key(Percent *percent) {
    Render *render = percent->render;
    size_t end = string_search(render, percent->rest, text_of(")"), SIDE_LEFT);
    if (end == NOT_FOUND) render_fail(render, "incomplete format key");
    if (percent->operand.kind != VALUE_DICT) render_fail(render, "format requires a mapping");

    Text key = {percent->rest.data, end};
    Value found = dict_get(render, percent->operand, string_part(percent->format, key));
    if (found.kind == VALUE_ABSENT) render_fail(render, "no key '%.*s' to format", QUOTED(key));

    percent->rest = text_after(percent->rest, end + 1);
    percent->unused = list_of(render, &found, 1);
}

static int64_t take_size(Percent *percent) {
    if (!format_take(&percent->rest, "*"))
        return (int64_t)format_take_number(percent->render, &percent->rest);

    int64_t size = value_expect_integer(percent->render, take_argument(percent));
    if (size < -INT32_MAX || size > INT32_MAX)
        render_fail(percent->render, "a number in a format is too large");
    return size;
}

static FormatSpec take_spec(Percent *percent) {
    FormatSpec spec = {.align = '>'};
    bool pads_with_zeros = false;

    for (char flag; (flag = format_take(&percent->rest, "-+ #0"));) {
        if (flag == '-') spec.align = '<';
        if (flag == '+' || (flag == ' ' && !spec.sign)) spec.sign = flag;
        if (flag == '#') spec.alternate = true;
        if (flag == '0') pads_with_zeros = true;
    }

    int64_t width = take_size(percent);
    if (width < 0) spec.align = '<';
    spec.width = (size_t)(width < 0 ? -width : width);

    spec.has_precision = format_take(&percent->rest, ".");
    int64_t precision = spec.has_precision ? take_size(percent) : 0;
    spec.precision = precision < 0 ? 0 : (size_t)precision;

    format_take(&percent->rest, "hlL");
    spec.type = format_take(&percent->rest, "srcdiuoxXeEfFgG");
    if (!spec.type)
        render_fail(percent->render, "the format character '%.*s' is not supported",
                    (int)string_offset(percent->render, percent->rest, 1), percent->rest.data);

    if (pads_with_zeros && spec.align != '<' && !strchr("src", spec.type)) {
        spec.fill = text_of("0");
        spec.align = '=';
    }
    return spec;
}

static void output_conversion(Percent *percent) {
    Render *render = percent->render;
    if (format_take(&percent->rest, "(")) select_by_key(percent);

    FormatSpec spec = take_spec(percent);
    Value value = take_argument(percent);

    if (spec.type == 's' || spec.type == 'r') {
        value = spec.type == 's' ? value_to_string(render, value) : value_to_repr(render, value);
        spec.type = 's';
    } else if (spec.type == 'c' && value.kind == VALUE_STRING && value_length(render, value) == 1) {
        value = int_value(utf8_decode(value_text(value)).code);
    } else if (strchr("diu", spec.type)) {
        if (value.kind == VALUE_FLOAT) value = int_value(integer_from_float(render, value.real));
        spec.type = 'd';
    }
    output_field(render, value, &spec);
}

Value format_percent(Render *render, Value format, Value operand) {
    string_expect_plain(render, format, "%");
    render_spend(render, format.length);

    Value arguments = operand.kind == VALUE_TUPLE ? operand : list_of(render, &operand, 1);
    Percent percent = {render, format, value_text(format), operand, arguments};
    size_t mark = output_mark(render);

    while (percent.rest.length > 0) {
        uint32_t code = unicode_take_first(&percent.rest);
        if (code != '%' || format_take(&percent.rest, "%"))
            output_character(render, code);
        else
            output_conversion(&percent);
    }

    /* Python takes whatever has subscripts for a mapping, which may go unused. */
    bool may_be_unused = operand.kind == VALUE_DICT || operand.kind == VALUE_LIST ||
                         operand.kind == VALUE_RANGE || operand.kind == VALUE_UNDEFINED;
    if (percent.unused.length > 0 && !may_be_unused)
        render_fail(render, "not all arguments converted during string formatting");

    return output_take(render, mark);
}
