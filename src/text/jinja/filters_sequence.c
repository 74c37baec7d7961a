/* filters_sequence.c: filters that pass over items in order. */
#include "text/jinja/builtin.h"
#include "text/jinja/collection.h"
#include "text/jinja/operator.h"
#include "text/jinja/print.h"

typedef enum Selection {
    SELECTION_REJECTS = 1,
    SELECTION_BY_ATTRIBUTE = 2,
} Selection;

static Value filter_length(const Call *call) {
    return int_value((int64_t)value_length(call->render, call->self));
}

static Value filter_list(const Call *call) {
    return list_from(call->render, call->self);
}

static Value filter_items(const Call *call) {
    Value dict = call->self.kind == VALUE_UNDEFINED ? EMPTY_DICT : call->self;
    if (dict.kind != VALUE_DICT)
        render_fail(call->render, "can only get item pairs from a mapping, not from '%s'",
                    value_type(dict));

    return generator_value(call->render, dict_view(call->render, dict, VALUE_ITEMS));
}

static Value filter_first(const Call *call) {
    Iterator iterator = iterator_over(call->render, call->self);
    Value item;

    if (iterator_next(call->render, &iterator, &item)) return item;
    return undefined_because("no first item, as the sequence is empty");
}

static Value filter_last(const Call *call) {
    Render *render = call->render;
    if (call->self.kind == VALUE_GENERATOR)
        render_fail(render, "'generator' object is not reversible");

    Value items = call->self.kind == VALUE_STRING ? call->self : list_from(render, call->self);
    if (items.length > 0) return value_item(render, items, int_value(-1));
    return undefined_because("no last item, as the sequence is empty");
}

static Value filter_reverse(const Call *call) {
    Render *render = call->render;
    if (call->self.kind == VALUE_STRING)
        return value_slice(render, call->self, NONE, NONE, int_value(-1));

    Value reversed = value_slice(render, list_from(render, call->self), NONE, NONE, int_value(-1));
    return call->self.kind == VALUE_GENERATOR ? reversed : generator_value(render, reversed);
}

static Value filter_join(const Call *call) {
    Render *render = call->render;
    Value separator = value_to_string(render, value_or(call->args[0], literal_value("")));
    Iterator iterator = iterator_over(render, call->self);
    size_t mark = output_mark(render);

    Value item;
    for (size_t i = 0; iterator_next(render, &iterator, &item); i++) {
        if (i > 0) output_text(render, value_text(separator));
        output_value(render, value_at_path(render, item, call->args[1], ABSENT));
    }
    return output_take(render, mark);
}

static Value filter_sum(const Call *call) {
    Render *render = call->render;
    Value total = value_or(call->args[1], int_value(0));
    if (total.kind == VALUE_STRING) render_fail(render, "'sum' cannot add strings; use 'join'");

    Iterator iterator = iterator_over(render, call->self);
    for (Value item; iterator_next(render, &iterator, &item);) {
        Value term = value_at_path(render, item, call->args[0], ABSENT);
        total = value_calculate(render, OPERATOR_ADD, total, term);
    }
    return total;
}

static Value take_leading(const Call *call, Arguments *arguments, const char *what) {
    Value given = arguments->positional;
    if (given.length == 0) render_fail(call->render, "the %s is missing", what);

    arguments->positional = list_part(given, 1, given.length - 1);
    return given.items[0];
}

static Value map_attribute(const Call *call, Value item) {
    Render *render = call->render;
    Value keywords = call->rest.keywords;
    Value path = dict_get(render, keywords, literal_value("attribute"));
    Value fallback = dict_get(render, keywords, literal_value("default"));

    if (path.kind == VALUE_ABSENT || keywords.length > (fallback.kind == VALUE_ABSENT ? 1 : 2))
        render_fail(render, "'map' takes a filter's name, or 'attribute' and perhaps 'default'");
    return value_at_path(render, item, path, fallback);
}

static Value map_filter(const Call *call, Value item) {
    Arguments arguments = call->rest;
    Value name = take_leading(call, &arguments, "filter's name");

    const Builtin *filter = render_find_filter(call->render, name);
    if (!filter)
        render_fail(call->render, "the filter '%.*s' is not supported", QUOTED(value_text(name)));

    /* The filter may be `map` again, and that cycle takes the stack of two levels. */
    render_descend(call->render);
    Value mapped = builtin_call(call->render, filter, item, arguments);
    render_ascend(call->render);
    return mapped;
}

/* These filters take anything false, such as none, for an empty sequence. */
static Iterator iterator_if_true(const Call *call) {
    return iterator_over(call->render, value_is_true(call->self) ? call->self : EMPTY_LIST);
}

static Value filter_map(const Call *call) {
    bool by_filter = call->rest.positional.length > 0;
    Value mapped = EMPTY_LIST;

    Iterator iterator = iterator_if_true(call);
    for (Value item; iterator_next(call->render, &iterator, &item);)
        list_append(call->render, &mapped,
                    by_filter ? map_filter(call, item) : map_attribute(call, item));

    return generator_value(call->render, mapped);
}

static bool passes_test(const Call *call, Value item) {
    Render *render = call->render;
    Arguments arguments = call->rest;

    if (call->variant & SELECTION_BY_ATTRIBUTE)
        item = value_at_path(render, item, take_leading(call, &arguments, "attribute"), ABSENT);
    if (arguments.positional.length == 0) return value_is_true(item);

    Value name = take_leading(call, &arguments, "test's name");
    const Builtin *test = render_find_builtin(render, &JINJA_TESTS, name);
    if (!test) render_fail(render, "the test '%.*s' is not supported", QUOTED(value_text(name)));

    return value_is_true(builtin_call(render, test, item, arguments));
}

static Value filter_select(const Call *call) {
    bool rejects = call->variant & SELECTION_REJECTS;
    Value selected = EMPTY_LIST;

    Iterator iterator = iterator_if_true(call);
    for (Value item; iterator_next(call->render, &iterator, &item);)
        if (passes_test(call, item) != rejects) list_append(call->render, &selected, item);

    return generator_value(call->render, selected);
}

static size_t expect_count(const Call *call) {
    int64_t count = value_expect_integer(call->render, call->args[0]);
    if (count < 1) render_fail(call->render, "a count under 1 is not supported");
    return (size_t)count;
}

/* Rows of a given length. */
static Value filter_batch(const Call *call) {
    Render *render = call->render;
    Value items = list_from(render, call->self);
    size_t row_length = expect_count(call);
    Value rows = EMPTY_LIST;

    for (size_t start = 0; start < items.length; start += row_length) {
        Value row = list_part(items, start, min_size(row_length, items.length - start));
        while (value_is_given(call->args[1]) && row.length < row_length)
            list_append(render, &row, call->args[1]);
        list_append(render, &rows, row);
    }
    return generator_value(render, rows);
}

/* A given number of columns. */
static Value filter_slice(const Call *call) {
    Render *render = call->render;
    Value items = list_from(render, call->self);
    size_t count = expect_count(call);
    Value columns = EMPTY_LIST;

    for (size_t i = 0, start = 0; i < count; i++) {
        bool is_long = i < items.length % count;
        Value column = list_part(items, start, items.length / count + is_long);
        start += column.length;

        if (value_is_given(call->args[1]) && !is_long) list_append(render, &column, call->args[1]);
        list_append(render, &columns, column);
    }
    return generator_value(render, columns);
}

static const Builtin FILTERS[] = {
    {"length", .run = filter_length},
    {"count", .run = filter_length},
    {"list", .run = filter_list},
    {"items", .run = filter_items},
    {"first", .run = filter_first},
    {"last", .run = filter_last},
    {"reverse", .run = filter_reverse},
    {"join", filter_join, .parameters = {"d", "attribute"}},
    {"sum", filter_sum, .parameters = {"attribute", "start"}},
    {"map", filter_map, .variadic = true},
    {"select", filter_select, .variadic = true},
    {"reject", filter_select, SELECTION_REJECTS, .variadic = true},
    {"selectattr", filter_select, SELECTION_BY_ATTRIBUTE, .variadic = true},
    {"rejectattr", filter_select, SELECTION_BY_ATTRIBUTE | SELECTION_REJECTS, .variadic = true},
    {"batch", filter_batch, .parameters = {"linecount", "fill_with"}, .required = 1},
    {"slice", filter_slice, .parameters = {"slices", "fill_with"}, .required = 1},
};

const BuiltinTable JINJA_SEQUENCE_FILTERS = {FILTERS, COUNT(FILTERS)};
