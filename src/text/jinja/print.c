#include "text/jinja/print.h"

#include <inttypes.h>
#include <stdio.h>

#include "text/jinja/builtin.h"
#include "text/jinja/collection.h"
#include "text/jinja/numeral.h"
#include "text/jinja/unicode.h"

#define STEPS_PER_FLOAT 768

static void output_repr(Render *render, Value value);

static void output_integer(Render *render, int64_t integer) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, integer);

    render_spend(render, STEPS_PER_NUMBER);
    output_string(render, digits);
}

static void output_float(Render *render, double real) {
    render_spend(render, STEPS_PER_FLOAT);
    output_string(render, numeral_float_text(real).text);
}

static void output_escape(Render *render, uint32_t code) {
    char escape[16];
    const char *format = code < 0x100 ? "\\x%02x" : code < 0x10000 ? "\\u%04x" : "\\U%08x";
    snprintf(escape, sizeof escape, format, code);

    render_spend(render, STEPS_PER_NUMBER);
    output_string(render, code == '\n'   ? "\\n"
                          : code == '\r' ? "\\r"
                          : code == '\t' ? "\\t"
                                         : escape);
}

static void output_quoted(Render *render, Text text) {
    render_spend(render, 2 * text.length);

    bool has_single = memchr(text.data, '\'', text.length) != NULL;
    uint32_t quote = has_single && !memchr(text.data, '"', text.length) ? '"' : '\'';
    output_character(render, quote);

    while (text.length > 0) {
        uint32_t code = unicode_take_first(&text);
        if (code == quote || code == '\\') output_character(render, '\\');

        if (unicode_is_printable(code))
            output_character(render, code);
        else
            output_escape(render, code);
    }
    output_character(render, quote);
}

static void output_items(Render *render, const char *opener, Value list, const char *closer) {
    output_string(render, opener);

    for (size_t i = 0; i < list.length; i++) {
        if (i > 0) output_string(render, ", ");
        output_repr(render, list.items[i]);
    }
    output_string(render, closer);
}

static void output_pairs(Render *render, const char *opener, Value dict, const char *closer) {
    output_string(render, opener);

    for (size_t i = 0; i < dict.length; i++) {
        if (i > 0) output_string(render, ", ");
        output_repr(render, dict_key_at(dict, i));
        output_string(render, ": ");
        output_repr(render, dict_value_at(dict, i));
    }
    output_string(render, closer);
}

static void output_range(Render *render, Value range) {
    size_t shown = range.items[2].integer == 1 ? 2 : 3;
    output_items(render, "range(", list_part(range, 0, shown), ")");
}

/* Python would add an address, which no template can depend on. */
static void output_opaque(Render *render, Value value) {
    output_string(render, "<");
    output_string(render, value_type(value));
    output_string(render, ">");
}

static void output_repr(Render *render, Value value) {
    render_descend(render);

    switch (value.kind) {
    case VALUE_UNDEFINED: output_string(render, "Undefined"); break;
    case VALUE_NONE: output_string(render, "None"); break;
    case VALUE_BOOL: output_string(render, value.integer ? "True" : "False"); break;
    case VALUE_INT: output_integer(render, value.integer); break;
    case VALUE_FLOAT: output_float(render, value.real); break;
    case VALUE_LIST: output_items(render, "[", value, "]"); break;
    case VALUE_TUPLE: output_items(render, "(", value, value.length == 1 ? ",)" : ")"); break;
    case VALUE_KEYS: output_items(render, "dict_keys([", value, "])"); break;
    case VALUE_VALUES: output_items(render, "dict_values([", value, "])"); break;
    case VALUE_ITEMS: output_items(render, "dict_items([", value, "])"); break;
    case VALUE_DICT: output_pairs(render, "{", value, "}"); break;
    case VALUE_RANGE: output_range(render, value); break;
    case VALUE_NAMESPACE: output_pairs(render, "<Namespace {", value.items[0], "}>"); break;

    case VALUE_STRING:
        if (value.trait == TRAIT_SAFE) output_string(render, "Markup(");
        output_quoted(render, value_text(value));
        if (value.trait == TRAIT_SAFE) output_string(render, ")");
        break;

    default: output_opaque(render, value);
    }

    render_ascend(render);
}

void output_value(Render *render, Value value) {
    if (value.kind == VALUE_STRING)
        output_text(render, value_text(value));
    else if (value.kind != VALUE_UNDEFINED)
        output_repr(render, value);
}

Value value_to_string(Render *render, Value value) {
    if (value.kind == VALUE_STRING) return value;
    return value.kind == VALUE_UNDEFINED ? literal_value("") : value_to_repr(render, value);
}

Value value_to_repr(Render *render, Value value) {
    size_t mark = output_mark(render);
    output_repr(render, value);
    return output_take(render, mark);
}
