/* format_field.c: one value, to a specification. */
#include <math.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "text/jinja/format.h"
#include "text/jinja/numeral.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

#define PRECISION_MAX 100
#define DIGITS_BYTES 512 /* The largest double has 309 digits before the point. */
#define STEPS_PER_FLOAT_DIGIT 16

char format_take(Text *rest, const char *choices) {
    if (rest->length == 0 || rest->data[0] == '\0' || !strchr(choices, rest->data[0])) return 0;

    *rest = text_after(*rest, 1);
    return rest->data[-1];
}

size_t format_take_number(Render *render, Text *rest) {
    size_t number = 0;

    for (char digit; (digit = format_take(rest, "0123456789"));) {
        number = number * 10 + (size_t)(digit - '0');
        if (number > INT32_MAX) render_fail(render, "a number in a format is too large");
    }
    return number;
}

static void output_aligned(Render *render, const FormatSpec *spec, char usual_align, Text prefix,
                           Text body) {
    render_spend_scan(render, body.length);

    int align = spec->align ? spec->align : usual_align;
    Text fill = spec->fill.length > 0 ? spec->fill : text_of(" ");
    size_t padding = sub_sat(spec->width, prefix.length + utf8_count(body));
    size_t before = align == '>' ? padding : align == '^' ? padding / 2 : 0;
    size_t between = align == '=' ? padding : 0;

    output_repeat(render, fill, before);
    output_text(render, prefix);
    output_repeat(render, fill, between);
    output_text(render, body);
    output_repeat(render, fill, padding - before - between);
}

static bool type_is_among(const FormatSpec *spec, const char *types) {
    return spec->type != 0 && strchr(types, spec->type);
}

static uint32_t base_of(const FormatSpec *spec) {
    return type_is_among(spec, "xX") ? 16 : spec->type == 'o' ? 8 : spec->type == 'b' ? 2 : 10;
}

static Value with_grouping(Render *render, const FormatSpec *spec, Text digits) {
    if (spec->align == '=' && text_is(spec->fill, "0"))
        render_fail(render, "zero padding with grouped digits is not supported");
    if (spec->grouping == ',' && base_of(spec) != 10)
        render_fail(render, "only decimal digits can be grouped with ','");

    size_t whole = numeral_digits_length(digits, base_of(spec));
    size_t group = base_of(spec) == 10 ? 3 : 4;
    size_t mark = output_mark(render);

    for (size_t i = 0; i < digits.length; i++) {
        if (i > 0 && i < whole && (whole - i) % group == 0)
            output_text(render, (Text){&spec->grouping, 1});
        output_text(render, (Text){digits.data + i, 1});
    }
    return output_take(render, mark);
}

static void output_number(Render *render, const FormatSpec *spec, bool negative, Text digits) {
    char storage[4];
    Buffer prefix = buffer_over(storage, sizeof storage);

    if (negative)
        buffer_add_char(&prefix, '-');
    else if (spec->sign == '+' || spec->sign == ' ')
        buffer_add_char(&prefix, spec->sign);
    if (spec->alternate && base_of(spec) != 10) buffer_format(&prefix, "0%c", spec->type);

    if (spec->grouping) digits = value_text(with_grouping(render, spec, digits));
    output_aligned(render, spec, '>', buffer_text(&prefix), digits);
}

static void output_integer(Render *render, const FormatSpec *spec, int64_t integer) {
    const char *alphabet = spec->type == 'X' ? "0123456789ABCDEF" : "0123456789abcdef";
    uint64_t magnitude = integer < 0 ? -(uint64_t)integer : (uint64_t)integer;
    uint32_t base = base_of(spec);

    char digits[DIGITS_BYTES];
    size_t count = 0;
    for (; magnitude > 0 || count < max_size(spec->precision, 1); magnitude /= base)
        digits[sizeof digits - ++count] = alphabet[magnitude % base];

    render_spend(render, count);
    output_number(render, spec, integer < 0, (Text){digits + sizeof digits - count, count});
}

static void write_with_type(Buffer *out, char type, bool alternate, int precision, double real) {
    char format[] = "%#.*f";
    format[4] = type;
    if (!alternate) memmove(format + 1, format + 2, sizeof format - 2);

    buffer_format(out, format, precision, real);
}

/* A precision with no type is like 'g', but always shows that the number is a float. */
static void write_untyped(Buffer *out, const FormatSpec *spec, double magnitude) {
    int digits = (int)max_size(spec->precision, 1);
    write_with_type(out, 'e', false, digits - 1, magnitude);

    char *exponent = strchr(out->data, 'e');
    if (!exponent) return;

    if (strtol(exponent + 1, NULL, 10) < digits - 1) {
        buffer_clear(out);
        write_with_type(out, 'g', false, digits, magnitude);
        if (!strpbrk(out->data, ".e")) buffer_add_string(out, ".0");
        return;
    }

    char *end = exponent;
    while (digits > 1 && end[-1] == '0') end--;
    if (end[-1] == '.') end--;

    memmove(end, exponent, strlen(exponent) + 1);
    out->length = strlen(out->data);
}

static void output_float(Render *render, const FormatSpec *spec, double real) {
    char storage[DIGITS_BYTES];
    Buffer digits = buffer_over(storage, sizeof storage);
    int precision = spec->has_precision ? (int)spec->precision : 6;
    double magnitude = fabs(real);

    if (spec->type == '%') {
        write_with_type(&digits, 'f', spec->alternate, precision, magnitude * 100);
        buffer_add_char(&digits, '%');
    } else if (spec->type) {
        write_with_type(&digits, spec->type, spec->alternate, precision, magnitude);
    } else if (spec->alternate) {
        render_fail(render, "'#' with no format type is not supported");
    } else if (spec->has_precision) {
        write_untyped(&digits, spec, magnitude);
    } else {
        buffer_add(&digits, value_text(value_to_repr(render, float_value(magnitude))));
    }

    render_spend(render, (16 + digits.length) * STEPS_PER_FLOAT_DIGIT);
    output_number(render, spec, signbit(real) && !isnan(real), buffer_text(&digits));
}

static void output_string_field(Render *render, const FormatSpec *spec, Text text) {
    if (spec->has_precision) text.length = string_offset(render, text, (int64_t)spec->precision);
    output_aligned(render, spec, '<', text_of(""), text);
}

static void output_code_point(Render *render, const FormatSpec *spec, int64_t code) {
    if (code < 0 || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
        render_fail(render, "%lld is not a character", (long long)code);

    char bytes[UTF8_BYTES_MAX];
    Text character = {bytes, utf8_encode((uint32_t)code, bytes)};
    output_aligned(render, spec, '>', text_of(""), character);
}

void output_field(Render *render, Value value, const FormatSpec *spec) {
    render_spend(render, STEPS_PER_NUMBER);
    if (value_is_number(value) && spec->precision > PRECISION_MAX)
        render_fail(render, "a precision over %d is not supported", PRECISION_MAX);

    if (value.kind == VALUE_STRING && (!spec->type || spec->type == 's'))
        output_string_field(render, spec, value_text(value));
    else if (value_is_integer(value) && spec->type == 'c')
        output_code_point(render, spec, value.integer);
    else if (value_is_integer(value) && (!spec->type || type_is_among(spec, "dboxX")))
        output_integer(render, spec, value.integer);
    else if (value_is_number(value) && (!spec->type || type_is_among(spec, "eEfFgG%")))
        output_float(render, spec, value_expect_number(render, value));
    else
        render_fail(render, "this format is not supported for '%s'", value_type(value));
}
