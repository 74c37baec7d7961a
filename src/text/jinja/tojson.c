/* tojson.c: JSON exactly as Python writes it, since that is what the model was trained on. */
#include <math.h>

#include "text/jinja/collection.h"
#include "text/jinja/print.h"
#include "text/jinja/render.h"
#include "text/jinja/unicode.h"

static void write_value(Render *render, const JsonStyle *style, Value value, size_t level);

static void write_code_unit(Render *render, uint32_t unit) {
    char escape[] = "\\u0000";
    for (size_t i = 0; i < 4; i++) escape[5 - i] = "0123456789abcdef"[unit >> 4 * i & 0xF];
    output_string(render, escape);
}

static void write_escape(Render *render, uint32_t code) {
    static const char meanings[] = "\"\\\b\f\n\r\t";
    static const char letters[] = "\"\\bfnrt";
    const char *meaning = code < 0x80 ? memchr(meanings, (int)code, sizeof meanings - 1) : NULL;

    render_spend(render, 4);
    if (meaning) {
        char escape[] = {'\\', letters[meaning - meanings]};
        output_text(render, (Text){escape, sizeof escape});
    } else if (code < 0x10000) {
        write_code_unit(render, code);
    } else {
        write_code_unit(render, 0xD800 + ((code - 0x10000) >> 10));
        write_code_unit(render, 0xDC00 + (code & 0x3FF));
    }
}

static bool needs_escape(const JsonStyle *style, uint8_t byte) {
    return byte < ' ' || byte == '"' || byte == '\\' || (byte > '~' && style->ascii_only);
}

static void write_string(Render *render, const JsonStyle *style, Text text) {
    render_spend_scan(render, text.length);
    output_string(render, "\"");

    while (text.length > 0) {
        size_t plain = 0;
        while (plain < text.length && !needs_escape(style, (uint8_t)text.data[plain])) plain++;

        output_text(render, (Text){text.data, plain});
        text = text_after(text, plain);
        if (text.length > 0) write_escape(render, unicode_take_first(&text));
    }
    output_string(render, "\"");
}

static void write_scalar(Render *render, Value value) {
    if (value.kind == VALUE_NONE)
        output_string(render, "null");
    else if (value.kind == VALUE_BOOL)
        output_string(render, value.integer ? "true" : "false");
    else if (!value_is_number(value))
        render_fail(render, "object of type '%s' is not JSON serializable", value_type(value));
    else if (value.kind == VALUE_INT || isfinite(value.real))
        output_value(render, value);
    else
        output_string(render, isnan(value.real) ? "NaN"
                              : value.real > 0  ? "Infinity"
                                                : "-Infinity");
}

static void write_key(Render *render, const JsonStyle *style, Value key) {
    if (key.kind == VALUE_STRING) {
        write_string(render, style, value_text(key));
    } else {
        output_string(render, "\"");
        write_scalar(render, key);
        output_string(render, "\"");
    }
    output_text(render, style->key_separator);
}

static void start_line(Render *render, const JsonStyle *style, size_t level) {
    if (!style->indents) return;

    output_string(render, "\n");
    output_repeat(render, style->indentation, level);
}

static void write_container(Render *render, const JsonStyle *style, Value container, size_t level) {
    bool is_dict = container.kind == VALUE_DICT;
    output_string(render, is_dict ? "{" : "[");

    for (size_t i = 0; i < container.length; i++) {
        if (i > 0) output_text(render, style->item_separator);
        start_line(render, style, level + 1);

        if (is_dict) write_key(render, style, dict_key_at(container, i));
        write_value(render, style, is_dict ? dict_value_at(container, i) : container.items[i],
                    level + 1);
    }

    if (container.length > 0) start_line(render, style, level);
    output_string(render, is_dict ? "}" : "]");
}

static Value with_sorted_keys(Render *render, Value dict) {
    Value pairs = dict_view(render, dict, VALUE_ITEMS);
    Value keys = dict_view(render, dict, VALUE_KEYS);

    Value sorted = dict_with_room(render, dict.length);
    dict_update(render, &sorted, list_sorted(render, pairs, keys, false));
    return sorted;
}

static void write_value(Render *render, const JsonStyle *style, Value value, size_t level) {
    render_descend(render);
    if (value.kind == VALUE_DICT && style->sort_keys) value = with_sorted_keys(render, value);

    if (value.kind == VALUE_STRING)
        write_string(render, style, value_text(value));
    else if (value.kind == VALUE_DICT || value_is_list_or_tuple(value))
        write_container(render, style, value, level);
    else
        write_scalar(render, value);

    render_ascend(render);
}

Value value_to_json(Render *render, Value value, const JsonStyle *style) {
    size_t mark = output_mark(render);
    write_value(render, style, value, 0);
    return output_take(render, mark);
}
