/* tests.c: what may follow `is`. */
#include "text/jinja/builtin.h"
#include "text/jinja/collection.h"
#include "text/jinja/operator.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

/* Sets of kinds, as bits. */
#define KIND(name) (1 << VALUE_##name)

/* Jinja's undefined value has every special method, even those that only raise. */
#define SEQUENCES                                                                                  \
    (KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(DICT) | KIND(RANGE) | KIND(UNDEFINED))
#define CALLABLES (KIND(MACRO) | KIND(FUNCTION) | KIND(METHOD) | KIND(LOOP) | KIND(UNDEFINED))

static Value test_kind(const Call *call) {
    return bool_value(call->variant & 1 << call->self.kind);
}

static Value test_iterable(const Call *call) {
    return bool_value(value_is_iterable(call->self));
}

static Value test_bool(const Call *call) {
    return bool_value(value_is_same(call->self, bool_value(call->variant)));
}

static Value test_escaped(const Call *call) {
    return bool_value(call->self.trait == TRAIT_SAFE);
}

static Value test_case(const Call *call) {
    Text text = value_text(value_to_string(call->render, call->self));
    return bool_value(string_is_in_case(call->render, text, call->variant));
}

/* `variant` is the remainder that passes. */
static Value test_remainder(const Call *call) {
    Value divisor = value_or(call->args[0], int_value(2));
    Value remainder = value_calculate(call->render, OPERATOR_MODULO, call->self, divisor);
    return bool_value(value_equals(call->render, remainder, int_value(call->variant)));
}

static Value test_comparison(const Call *call) {
    return bool_value(value_compare(call->render, call->variant, call->self, call->args[0]));
}

static Value test_sameas(const Call *call) {
    return bool_value(value_is_same(call->self, call->args[0]));
}

static Value test_filter(const Call *call) {
    return bool_value(call->self.kind == VALUE_STRING &&
                      render_find_filter(call->render, call->self));
}

static Value test_test(const Call *call) {
    return bool_value(call->self.kind == VALUE_STRING &&
                      render_find_builtin(call->render, &JINJA_TESTS, call->self));
}

#define COMPARISON(name, op)                                                                       \
    { name, test_comparison, op, .parameters = {UNNAMED}, .required = 1 }

static const Builtin TESTS[] = {
    {"defined", test_kind, .variant = ~KIND(UNDEFINED)},
    {"undefined", test_kind, .variant = KIND(UNDEFINED)},
    {"none", test_kind, .variant = KIND(NONE)},
    {"boolean", test_kind, .variant = KIND(BOOL)},
    {"integer", test_kind, .variant = KIND(INT)},
    {"float", test_kind, .variant = KIND(FLOAT)},
    {"number", test_kind, .variant = KIND(BOOL) | KIND(INT) | KIND(FLOAT)},
    {"string", test_kind, .variant = KIND(STRING)},
    {"mapping", test_kind, .variant = KIND(DICT)},
    {"sequence", test_kind, .variant = SEQUENCES},
    {"callable", test_kind, .variant = CALLABLES},
    {"iterable", .run = test_iterable},
    {"true", test_bool, .variant = true},
    {"false", test_bool, .variant = false},
    {"escaped", .run = test_escaped},
    {"lower", test_case, .variant = STYLE_LOWER},
    {"upper", test_case, .variant = STYLE_UPPER},
    {"even", test_remainder, .variant = 0},
    {"odd", test_remainder, .variant = 1},
    {"divisibleby", test_remainder, 0, .parameters = {"num"}, .required = 1},
    {"sameas", test_sameas, .parameters = {"other"}, .required = 1},
    {"filter", .run = test_filter},
    {"test", .run = test_test},
    {"in", test_comparison, OPERATOR_IN, .parameters = {"seq"}, .required = 1},
    COMPARISON("==", OPERATOR_EQUAL),
    COMPARISON("eq", OPERATOR_EQUAL),
    COMPARISON("equalto", OPERATOR_EQUAL),
    COMPARISON("!=", OPERATOR_NOT_EQUAL),
    COMPARISON("ne", OPERATOR_NOT_EQUAL),
    COMPARISON("<", OPERATOR_LESS),
    COMPARISON("lt", OPERATOR_LESS),
    COMPARISON("lessthan", OPERATOR_LESS),
    COMPARISON("<=", OPERATOR_LESS_EQUAL),
    COMPARISON("le", OPERATOR_LESS_EQUAL),
    COMPARISON(">", OPERATOR_GREATER),
    COMPARISON("gt", OPERATOR_GREATER),
    COMPARISON("greaterthan", OPERATOR_GREATER),
    COMPARISON(">=", OPERATOR_GREATER_EQUAL),
    COMPARISON("ge", OPERATOR_GREATER_EQUAL),
};

const BuiltinTable JINJA_TESTS = {TESTS, COUNT(TESTS)};
