/* filters_value.c: filters on numbers, and on any single value. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/scan.h"
#include "text/jinja/builtin.h"
#include "text/jinja/numeral.h"
#include "text/jinja/operator.h"
#include "text/jinja/strings.h"

#define ROUND_PLACES_MAX 100
#define STEPS_PER_ROUNDING 2048

static Value filter_default(const Call *call) {
    bool replaces_false = value_is_true(call->args[1]);
    bool is_missing =
        call->self.kind == VALUE_UNDEFINED || (replaces_false && !value_is_true(call->self));

    return is_missing ? value_or(call->args[0], literal_value("")) : call->self;
}

static Value filter_attr(const Call *call) {
    Value name = call->args[0];
    value_expect_string(call->render, name);
    value_expect_defined(call->render, call->self);

    return value_or(value_own_attribute(call->render, call->self, name),
                    undefined_value(call->self, name));
}

static Value filter_abs(const Call *call) {
    bool negative = signbit(value_expect_number(call->render, call->self));
    return value_with_sign(call->render, negative ? OPERATOR_SUBTRACT : OPERATOR_ADD, call->self);
}

/* A numeral without the white space around it and the sign before it. */
static Text unsigned_part(Render *render, Value string, bool *negative) {
    render_spend(render, 32 + 4 * (size_t)string.length);
    Text text = value_text(string_strip(render, string, ABSENT, SIDE_BOTH));

    *negative = text_starts_with(text, text_of("-"));
    return text_after(text, *negative || text_starts_with(text, text_of("+")));
}

static bool is_float_numeral(Text text) {
    if (text_is_caseless(text, "inf") || text_is_caseless(text, "infinity") ||
        text_is_caseless(text, "nan"))
        return true;

    size_t whole = numeral_digits_length(text, 10);
    size_t fraction = 0;
    text = text_after(text, whole);

    if (text_starts_with(text, text_of("."))) {
        fraction = numeral_digits_length(text_after(text, 1), 10);
        text = text_after(text, 1 + fraction);
    }
    return whole + fraction > 0 && numeral_exponent_length(text) == text.length;
}

/* Python's float(). Absent where that would raise. */
static Value to_float(Render *render, Value value) {
    value_expect_defined(render, value);
    if (value_is_number(value)) return float_value(value_expect_number(render, value));
    if (value.kind != VALUE_STRING) return ABSENT;

    bool negative;
    Text numeral = unsigned_part(render, value, &negative);
    if (!is_float_numeral(numeral)) return ABSENT;

    double real;
    if (!numeral_read_float(numeral, &real)) render_fail(render, "a number has too many digits");
    return float_value(negative ? -real : real);
}

static Value filter_float(const Call *call) {
    return value_or(to_float(call->render, call->self), value_or(call->args[0], float_value(0)));
}

/* Python's int() of a string. Absent where that would raise. */
static Value parse_integer(Render *render, Value string, Value base) {
    if (!value_is_integer(base) || base.integer < 0 || base.integer == 1 || base.integer > 36)
        return ABSENT;

    bool negative;
    Text digits = unsigned_part(render, string, &negative);
    uint32_t radix = numeral_take_base(&digits, (uint32_t)base.integer);
    if (digits.length == 0 || numeral_digits_length(digits, radix) < digits.length) return ABSENT;

    int64_t integer;
    if (!numeral_read_integer(digits, radix, &integer))
        render_fail(render, "integers over 64 bits are not supported");
    return int_value(negative ? -integer : integer);
}

static Value filter_int(const Call *call) {
    Render *render = call->render;
    Value self = call->self;
    if (value_is_integer(self)) return int_value(self.integer);

    if (self.kind == VALUE_STRING) {
        Value parsed = parse_integer(render, self, value_or(call->args[1], int_value(10)));
        if (parsed.kind != VALUE_ABSENT) return parsed;
    }

    Value real = to_float(render, self);
    if (real.kind == VALUE_ABSENT || isnan(real.real) ||
        (isinf(real.real) && self.kind == VALUE_STRING))
        return value_or(call->args[0], int_value(0));

    return int_value(integer_from_float(render, real.real));
}

/* To nearest, ties to even. printf does that on the exact value, as Python does. */
static double round_to_places(Render *render, double real, int64_t places) {
    if (places < -ROUND_PLACES_MAX || places > ROUND_PLACES_MAX)
        render_fail(render, "rounding to over %d places is not supported", ROUND_PLACES_MAX);

    render_spend(render, STEPS_PER_ROUNDING);
    if (places < 0) {
        double unit = pow(10, (double)-places);
        return isfinite(real) ? copysign(real - remainder(real, unit), real) : real;
    }

    char text[512];
    snprintf(text, sizeof text, "%.*f", (int)places, real);
    return fabs(real) < 0x1p53 ? strtod(text, NULL) : real;
}

static Value round_to_nearest(Render *render, Value number, Value precision) {
    double real = value_expect_number(render, number);
    int64_t places = value_is_given(precision) ? value_expect_integer(render, precision) : 0;
    if (value_is_integer(number) && places >= 0) return int_value(number.integer);

    double rounded = round_to_places(render, real, places);
    if (number.kind == VALUE_FLOAT && value_is_given(precision)) return float_value(rounded);
    return int_value(integer_from_float(render, rounded));
}

static Value filter_round(const Call *call) {
    Render *render = call->render;
    Value precision = value_or(call->args[0], int_value(0));
    Text method = value_expect_string(render, value_or(call->args[1], literal_value("common")));

    if (text_is(method, "common")) return round_to_nearest(render, call->self, precision);
    if (!text_is(method, "ceil") && !text_is(method, "floor"))
        render_fail(render, "the method of 'round' must be common, ceil or floor");

    Value scale = value_calculate(render, OPERATOR_POWER, int_value(10), precision);
    double scaled = value_expect_number(render, call->self) * value_expect_number(render, scale);
    double whole = text_is(method, "ceil") ? ceil(scaled) : floor(scaled);

    return value_calculate(render, OPERATOR_DIVIDE, int_value(integer_from_float(render, whole)),
                           scale);
}

static const Builtin FILTERS[] = {
    {"default", filter_default, .parameters = {"default_value", "boolean"}},
    {"d", filter_default, .parameters = {"default_value", "boolean"}},
    {"attr", filter_attr, .parameters = {"name"}, .required = 1},
    {"abs", .run = filter_abs},
    {"float", filter_float, .parameters = {"default"}},
    {"int", filter_int, .parameters = {"default", "base"}},
    {"round", filter_round, .parameters = {"precision", "method"}},
};

const BuiltinTable JINJA_VALUE_FILTERS = {FILTERS, COUNT(FILTERS)};
