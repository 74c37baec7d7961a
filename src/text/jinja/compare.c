#include "text/jinja/collection.h"
#include "text/jinja/operator.h"
#include "text/jinja/render.h"
#include "text/jinja/strings.h"

typedef enum Order {
    ORDER_LESS,
    ORDER_EQUAL,
    ORDER_GREATER,
    ORDER_NONE, /* Of a NaN. */
} Order;

#define ORDER_OF(a, b)                                                                             \
    ((a) < (b) ? ORDER_LESS : (a) > (b) ? ORDER_GREATER : (a) == (b) ? ORDER_EQUAL : ORDER_NONE)

static bool contains(Render *render, Value container, Value wanted);

/* Wide enough, on most machines, to hold any integer exactly. */
static long double widen(Value number) {
    return number.kind == VALUE_FLOAT ? number.real : (long double)number.integer;
}

static Order order_numbers(Value left, Value right) {
    if (value_is_integer(left) && value_is_integer(right))
        return ORDER_OF(left.integer, right.integer);

    return ORDER_OF(widen(left), widen(right));
}

static size_t first_difference(Render *render, Value left, Value right) {
    size_t shared = min_size(left.length, right.length);
    size_t at = 0;

    while (at < shared && value_equals(render, sequence_at(left, at), sequence_at(right, at))) at++;
    return at;
}

static bool has_all_pairs(Render *render, Value dict, Value pairs) {
    for (size_t i = 0; i < pairs.length; i++) {
        Value found = dict_get(render, dict, dict_key_at(pairs, i));
        if (!value_equals(render, found, dict_value_at(pairs, i))) return false;
    }
    return true;
}

static bool has_all_items(Render *render, Value view, Value items) {
    for (size_t i = 0; i < items.length; i++)
        if (!contains(render, view, items.items[i])) return false;
    return true;
}

static bool containers_equal(Render *render, Value left, Value right) {
    if (left.length != right.length) return false;
    if (left.items == right.items) return true;

    render_descend(render);
    bool equal = left.kind == VALUE_DICT ? has_all_pairs(render, right, left)
                 : value_is_view(left)   ? has_all_items(render, right, left)
                                         : first_difference(render, left, right) == left.length;
    render_ascend(render);
    return equal;
}

bool value_is_same(Value left, Value right) {
    return left.kind == right.kind && left.length == right.length && left.integer == right.integer;
}

bool value_equals(Render *render, Value left, Value right) {
    render_spend(render, 2);

    if (value_is_number(left) && value_is_number(right))
        return order_numbers(left, right) == ORDER_EQUAL;
    if (left.kind != right.kind) return false;

    switch (left.kind) {
    case VALUE_UNDEFINED:
    case VALUE_NONE: return true;

    case VALUE_STRING:
        if (left.length == right.length) render_spend_copy(render, left.length);
        return text_equals(value_text(left), value_text(right));

    case VALUE_LIST:
    case VALUE_TUPLE:
    case VALUE_KEYS:
    case VALUE_ITEMS:
    case VALUE_DICT:
    case VALUE_RANGE: return containers_equal(render, left, right);

    default: return value_is_same(left, right);
    }
}

/* UTF-8 sorts as its characters do. */
static Order order_strings(Render *render, Value left, Value right) {
    size_t shared = min_size(left.length, right.length);
    render_spend_copy(render, shared);

    int difference = memcmp(left.bytes, right.bytes, shared);
    return difference != 0 ? ORDER_OF(difference, 0) : ORDER_OF(left.length, right.length);
}

static Order order_values(Render *render, Value left, Value right) {
    while (left.kind == right.kind && value_is_list_or_tuple(left)) {
        size_t at = first_difference(render, left, right);
        if (at == left.length || at == right.length) return ORDER_OF(left.length, right.length);

        left = left.items[at];
        right = right.items[at];
    }

    if (value_is_number(left) && value_is_number(right)) return order_numbers(left, right);
    if (left.kind == VALUE_STRING && right.kind == VALUE_STRING)
        return order_strings(render, left, right);

    value_expect_defined(render, left);
    value_expect_defined(render, right);
    render_fail(render, "cannot order '%s' and '%s'", value_type(left), value_type(right));
}

static bool contains(Render *render, Value container, Value wanted) {
    if (container.kind == VALUE_DICT)
        return dict_get(render, container, wanted).kind != VALUE_ABSENT;

    if (container.kind == VALUE_STRING) {
        Text needle = value_expect_string(render, wanted);
        return string_search(render, value_text(container), needle, SIDE_LEFT) != NOT_FOUND;
    }

    if (container.kind == VALUE_KEYS) value_expect_hashable(render, wanted);

    Iterator iterator = iterator_over(render, container);
    for (Value item; iterator_next(render, &iterator, &item);)
        if (value_equals(render, item, wanted)) return true;
    return false;
}

bool value_compare(Render *render, Operator op, Value left, Value right) {
    if (op == OPERATOR_EQUAL) return value_equals(render, left, right);
    if (op == OPERATOR_NOT_EQUAL) return !value_equals(render, left, right);
    if (op == OPERATOR_IN) return contains(render, right, left);
    if (op == OPERATOR_NOT_IN) return !contains(render, right, left);

    render_spend(render, 2);
    switch (order_values(render, left, right)) {
    case ORDER_LESS: return op == OPERATOR_LESS || op == OPERATOR_LESS_EQUAL;
    case ORDER_EQUAL: return op == OPERATOR_LESS_EQUAL || op == OPERATOR_GREATER_EQUAL;
    case ORDER_GREATER: return op == OPERATOR_GREATER || op == OPERATOR_GREATER_EQUAL;
    default: return false;
    }
}
