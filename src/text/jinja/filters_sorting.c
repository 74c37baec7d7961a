/* filters_sorting.c: filters that compare items by a key, ignoring case unless told not to. */
#include "text/jinja/builtin.h"
#include "text/jinja/collection.h"
#include "text/jinja/operator.h"
#include "text/jinja/strings.h"

typedef struct KeyRule {
    Value path;
    Value fallback;
    Value case_sensitive;
} KeyRule;

static Value key_of(Render *render, const KeyRule *rule, Value item) {
    Value key = value_at_path(render, item, rule->path, rule->fallback);
    bool folds = key.kind == VALUE_STRING && !value_is_true(rule->case_sensitive);
    return folds ? string_in_case(render, key, STYLE_LOWER) : key;
}

static Value keys_of(Render *render, const KeyRule *rule, Value items) {
    Value keys = list_with_room(render, items.length);

    for (size_t i = 0; i < items.length; i++)
        list_append(render, &keys, key_of(render, rule, items.items[i]));
    return keys;
}

static Value split_paths(Render *render, Value attribute) {
    if (attribute.kind != VALUE_STRING) return list_of(render, &attribute, 1);

    Call split = {.render = render, .variant = SIDE_LEFT, .self = attribute};
    split.args[0] = literal_value(",");
    return method_split(&split);
}

/* The attribute may name several keys, with commas between them. */
static Value filter_sort(const Call *call) {
    Render *render = call->render;
    Value items = list_from(render, call->self);
    Value paths = split_paths(render, call->args[2]);
    Value keys = list_with_room(render, items.length);

    for (size_t i = 0; i < items.length; i++) {
        Value key = EMPTY_LIST;
        for (size_t j = 0; j < paths.length; j++) {
            KeyRule rule = {.path = paths.items[j], .case_sensitive = call->args[1]};
            list_append(render, &key, key_of(render, &rule, items.items[i]));
        }
        list_append(render, &keys, key);
    }
    return list_sorted(render, items, keys, value_integer_or(render, call->args[0], 0) != 0);
}

static Value filter_dictsort(const Call *call) {
    Render *render = call->render;
    value_expect_defined(render, call->self);
    if (call->self.kind != VALUE_DICT)
        render_fail(render, "'dictsort' takes a dict, not '%s'", value_type(call->self));

    Text by = value_expect_string(render, value_or(call->args[1], literal_value("key")));
    if (!text_is(by, "key") && !text_is(by, "value"))
        render_fail(render, "'dictsort' sorts by 'key' or 'value'");

    Value pairs = dict_view(render, call->self, VALUE_ITEMS);
    KeyRule rule = {.path = int_value(text_is(by, "value")), .case_sensitive = call->args[0]};
    bool descending = value_integer_or(render, call->args[2], 0) != 0;

    return list_sorted(render, pairs, keys_of(render, &rule, pairs), descending);
}

static Value filter_unique(const Call *call) {
    Render *render = call->render;
    KeyRule rule = {.path = call->args[1], .case_sensitive = call->args[0]};
    Value firsts = EMPTY_DICT;

    Iterator iterator = iterator_over(render, call->self);
    for (Value item; iterator_next(render, &iterator, &item);) {
        Value key = key_of(render, &rule, item);
        if (dict_get(render, firsts, key).kind == VALUE_ABSENT)
            dict_put(render, &firsts, key, item);
    }
    return generator_value(render, dict_view(render, firsts, VALUE_VALUES));
}

/* `variant` is the comparison that a better key wins. */
static Value filter_extreme(const Call *call) {
    Render *render = call->render;
    Value items = list_from(render, call->self);
    if (items.length == 0) return undefined_because("no least or greatest item of no items");

    KeyRule rule = {.path = call->args[1], .case_sensitive = call->args[0]};
    Value keys = keys_of(render, &rule, items);

    size_t best = 0;
    for (size_t i = 1; i < items.length; i++)
        if (value_compare(render, call->variant, keys.items[i], keys.items[best])) best = i;
    return items.items[best];
}

static Value filter_groupby(const Call *call) {
    Render *render = call->render;
    KeyRule rule = {call->args[0], call->args[1], call->args[2]};

    Value items = list_from(render, call->self);
    items = list_sorted(render, items, keys_of(render, &rule, items), false);
    Value keys = keys_of(render, &rule, items);
    Value groups = EMPTY_LIST;

    for (size_t start = 0, end = 1; start < items.length; start = end++) {
        while (end < items.length && value_equals(render, keys.items[start], keys.items[end]))
            end++;

        Value grouper = value_at_path(render, items.items[start], rule.path, rule.fallback);
        Value group = pair_value(render, grouper, list_part(items, start, end - start));
        group.trait = TRAIT_GROUP;
        list_append(render, &groups, group);
    }
    return groups;
}

static const Builtin FILTERS[] = {
    {"sort", filter_sort, .parameters = {"reverse", "case_sensitive", "attribute"}},
    {"dictsort", filter_dictsort, .parameters = {"case_sensitive", "by", "reverse"}},
    {"unique", filter_unique, .parameters = {"case_sensitive", "attribute"}},
    {"min", filter_extreme, OPERATOR_LESS, .parameters = {"case_sensitive", "attribute"}},
    {"max", filter_extreme, OPERATOR_GREATER, .parameters = {"case_sensitive", "attribute"}},
    {"groupby", filter_groupby, .parameters = {"attribute", "default", "case_sensitive"},
     .required = 1},
};

const BuiltinTable JINJA_SORTING_FILTERS = {FILTERS, COUNT(FILTERS)};
