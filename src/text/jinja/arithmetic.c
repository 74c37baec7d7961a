#include <math.h>

#include "text/jinja/collection.h"
#include "text/jinja/format.h"
#include "text/jinja/operator.h"
#include "text/jinja/print.h"
#include "text/jinja/render.h"
#include "text/jinja/strings.h"

static const char *const SPELLINGS[] = {
    [OPERATOR_ADD] = "+",    [OPERATOR_SUBTRACT] = "-",      [OPERATOR_MULTIPLY] = "*",
    [OPERATOR_DIVIDE] = "/", [OPERATOR_FLOOR_DIVIDE] = "//", [OPERATOR_MODULO] = "%",
    [OPERATOR_POWER] = "**",
};

static void expect_no_overflow(Render *render, bool overflowed) {
    if (overflowed) render_fail(render, "integers over 64 bits are not supported");
}

int64_t integer_from_float(Render *render, double real) {
    if (!isfinite(real)) render_fail(render, "cannot convert %f to an integer", real);

    expect_no_overflow(render, real < -0x1p63 || real >= 0x1p63);
    return (int64_t)real;
}

static bool power_overflows(int64_t base, int64_t exponent, int64_t *result) {
    for (*result = 1; exponent > 0; exponent /= 2) {
        if (exponent % 2 == 1 && __builtin_mul_overflow(*result, base, result)) return true;
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return true;
    }
    return false;
}

/* The quotient rounds down, so the remainder has the sign of the divisor. */
static int64_t divide_integers(Render *render, Operator op, int64_t left, int64_t right) {
    if (right == 0) render_fail(render, "division by zero");
    if (right == -1 && op == OPERATOR_MODULO) return 0;
    expect_no_overflow(render, right == -1 && left == INT64_MIN);

    int64_t remainder = left % right;
    bool rounded_up = remainder != 0 && (remainder < 0) != (right < 0);

    if (op == OPERATOR_MODULO) return rounded_up ? remainder + right : remainder;
    return left / right - rounded_up;
}

static int64_t calculate_integers(Render *render, Operator op, int64_t left, int64_t right) {
    int64_t result;
    bool overflowed;

    switch (op) {
    case OPERATOR_ADD: overflowed = __builtin_add_overflow(left, right, &result); break;
    case OPERATOR_SUBTRACT: overflowed = __builtin_sub_overflow(left, right, &result); break;
    case OPERATOR_MULTIPLY: overflowed = __builtin_mul_overflow(left, right, &result); break;
    case OPERATOR_POWER:
        render_spend(render, 16);
        overflowed = power_overflows(left, right, &result);
        break;
    default: return divide_integers(render, op, left, right);
    }

    expect_no_overflow(render, overflowed);
    return result;
}

static double divide_floats(Render *render, Operator op, double left, double right) {
    if (right == 0) render_fail(render, "division by zero");
    if (op == OPERATOR_DIVIDE) return left / right;

    render_spend(render, 512); /* fmod works a bit at a time. */
    double remainder = fmod(left, right);
    double quotient = (left - remainder) / right;

    if (remainder != 0 && (remainder < 0) != (right < 0)) {
        remainder += right;
        quotient -= 1;
    }

    if (op == OPERATOR_MODULO) return copysign(remainder, right);
    if (quotient == 0) return copysign(0, left / right);
    return floor(quotient) + (quotient - floor(quotient) > 0.5);
}

static double raise_float(Render *render, double base, double exponent) {
    double result = pow(base, exponent);
    render_spend(render, 8);

    if (isfinite(base) && isfinite(exponent) && !isfinite(result))
        render_fail(render, "%g ** %g is not a finite real number", base, exponent);
    return result;
}

static Value calculate_numbers(Render *render, Operator op, Value left, Value right) {
    if (value_is_integer(left) && value_is_integer(right) && op != OPERATOR_DIVIDE &&
        (op != OPERATOR_POWER || right.integer >= 0))
        return int_value(calculate_integers(render, op, left.integer, right.integer));

    double a = value_expect_number(render, left);
    double b = value_expect_number(render, right);

    switch (op) {
    case OPERATOR_ADD: return float_value(a + b);
    case OPERATOR_SUBTRACT: return float_value(a - b);
    case OPERATOR_MULTIPLY: return float_value(a * b);
    case OPERATOR_POWER: return float_value(raise_float(render, a, b));
    default: return float_value(divide_floats(render, op, a, b));
    }
}

static Value add_strings(Render *render, Value left, Value right) {
    if (left.trait != TRAIT_SAFE && right.trait != TRAIT_SAFE)
        return string_concatenate(render, left, right);

    Value escaped_left = string_escape(render, left);
    Value sum = string_concatenate(render, escaped_left, string_escape(render, right));
    sum.trait = TRAIT_SAFE;
    return sum;
}

static bool can_repeat(Value sequence, Value count) {
    return (sequence.kind == VALUE_STRING || value_is_list_or_tuple(sequence)) &&
           value_is_integer(count);
}

static Value repeat(Render *render, Value sequence, int64_t times) {
    size_t count = times > 0 && sequence.length > 0 ? (size_t)times : 0;

    if (sequence.kind == VALUE_STRING) {
        size_t mark = output_mark(render);
        output_repeat(render, value_text(sequence), count);

        Value string = output_take(render, mark);
        string.trait = sequence.trait;
        return string;
    }

    Value list = list_with_room(render, mul_sat(sequence.length, count));
    for (size_t i = 0; i < count; i++) list_extend(render, &list, sequence);
    return value_as(sequence.kind, list);
}

Value value_calculate(Render *render, Operator op, Value left, Value right) {
    render_spend(render, 4);

    if (op == OPERATOR_CONCATENATE) {
        Value head = value_to_string(render, left);
        return string_concatenate(render, head, value_to_string(render, right));
    }

    if (value_is_number(left) && value_is_number(right))
        return calculate_numbers(render, op, left, right);

    if (op == OPERATOR_ADD && left.kind == VALUE_STRING && right.kind == VALUE_STRING)
        return add_strings(render, left, right);

    if (op == OPERATOR_ADD && left.kind == right.kind && value_is_list_or_tuple(left)) {
        list_extend(render, &left, right);
        return value_as(left.kind, left);
    }

    if (op == OPERATOR_MULTIPLY && can_repeat(left, right))
        return repeat(render, left, right.integer);
    if (op == OPERATOR_MULTIPLY && can_repeat(right, left))
        return repeat(render, right, left.integer);
    if (op == OPERATOR_MODULO && left.kind == VALUE_STRING)
        return format_percent(render, left, right);

    value_expect_defined(render, left);
    value_expect_defined(render, right);
    render_fail(render, "unsupported operand types for %s: '%s' and '%s'", SPELLINGS[op],
                value_type(left), value_type(right));
}

Value value_with_sign(Render *render, Operator sign, Value value) {
    if (value_is_integer(value))
        return int_value(calculate_integers(render, sign, 0, value.integer));

    double real = value_expect_number(render, value);
    return float_value(sign == OPERATOR_SUBTRACT ? -real : real);
}
