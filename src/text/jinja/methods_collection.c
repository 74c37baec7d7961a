/* methods_collection.c: the methods of Python's list, tuple and dict. */
#include "text/jinja/builtin.h"
#include "text/jinja/collection.h"
#include "text/jinja/operator.h"

/* Nothing can change a list or a dict, so a copy need not be one. */
static Value method_copy(const Call *call) {
    return call->self;
}

static Value method_count(const Call *call) {
    int64_t count = 0;

    for (size_t i = 0; i < call->self.length; i++)
        count += value_equals(call->render, sequence_at(call->self, i), call->args[0]);
    return int_value(count);
}

static Value method_index(const Call *call) {
    Render *render = call->render;
    Value window = value_slice(render, call->self, call->args[1], call->args[2], NONE);
    size_t skipped =
        call->self.length - value_slice(render, call->self, call->args[1], NONE, NONE).length;

    for (size_t i = 0; i < window.length; i++)
        if (value_equals(render, sequence_at(window, i), call->args[0]))
            return int_value((int64_t)(skipped + i));

    render_fail(render, "the item is not in the %s", value_type(call->self));
}

static Value method_get(const Call *call) {
    return value_or(dict_get(call->render, call->self, call->args[0]),
                    value_or(call->args[1], NONE));
}

static Value method_view(const Call *call) {
    return dict_view(call->render, call->self, call->variant);
}

/* A tuple has only the first two. */
static const Builtin LIST_METHODS[] = {
    {"count", method_count, .parameters = {UNNAMED}, .required = 1},
    {"index", method_index, .parameters = {UNNAMED, UNNAMED, UNNAMED}, .required = 1},
    {"copy", .run = method_copy},
    {"append", .mutates = true},
    {"clear", .mutates = true},
    {"extend", .mutates = true},
    {"insert", .mutates = true},
    {"pop", .mutates = true},
    {"remove", .mutates = true},
    {"reverse", .mutates = true},
    {"sort", .mutates = true},
};

static const Builtin DICT_METHODS[] = {
    {"get", method_get, .parameters = {UNNAMED, UNNAMED}, .required = 1},
    {"items", method_view, .variant = VALUE_ITEMS},
    {"keys", method_view, .variant = VALUE_KEYS},
    {"values", method_view, .variant = VALUE_VALUES},
    {"copy", .run = method_copy},
    {.name = "fromkeys"},
    {"clear", .mutates = true},
    {"pop", .mutates = true},
    {"popitem", .mutates = true},
    {"setdefault", .mutates = true},
    {"update", .mutates = true},
};

const BuiltinTable JINJA_LIST_METHODS = {LIST_METHODS, COUNT(LIST_METHODS)};
const BuiltinTable JINJA_TUPLE_METHODS = {LIST_METHODS, 2};
const BuiltinTable JINJA_DICT_METHODS = {DICT_METHODS, COUNT(DICT_METHODS)};
