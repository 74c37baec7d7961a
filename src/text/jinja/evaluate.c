/* evaluate.c: expressions. */
#include "text/jinja/collection.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/operator.h"

static Value evaluate_list(Render *render, const Node *node) {
    Value list = node->kind == NODE_TUPLE ? value_as(VALUE_TUPLE, EMPTY_LIST) : EMPTY_LIST;

    for (const Node *item = node->items; item; item = item->next)
        list_append(render, &list, evaluate(render, item));
    return list;
}

static Value evaluate_dict(Render *render, const Node *node) {
    Value dict = EMPTY_DICT;

    for (const Node *pair = node->items; pair; pair = pair->next) {
        Value key = evaluate(render, pair->left);
        dict_put(render, &dict, key, evaluate(render, pair->right));
    }
    return dict;
}

static void add_keyword(Render *render, Value *keywords, Value name, Value value) {
    Text spelling = value_expect_string(render, name);
    if (dict_get(render, *keywords, name).kind != VALUE_ABSENT)
        render_fail(render, "the keyword argument '%.*s' is given twice", QUOTED(spelling));

    dict_put(render, keywords, name, value);
}

static void spread_keywords(Render *render, Value *keywords, Value dict) {
    if (dict.kind != VALUE_DICT)
        render_fail(render, "'**' takes a dict, not '%s'", value_type(dict));

    for (size_t i = 0; i < dict.length; i++)
        add_keyword(render, keywords, dict_key_at(dict, i), dict_value_at(dict, i));
}

Arguments evaluate_arguments(Render *render, const Node *list) {
    Arguments arguments = NO_ARGUMENTS;

    for (const Node *node = list; node; node = node->next) {
        if (node->kind == NODE_KEYWORD)
            add_keyword(render, &arguments.keywords, node->value, evaluate(render, node->right));
        else if (node->kind == NODE_SPREAD_KEYWORD)
            spread_keywords(render, &arguments.keywords, evaluate(render, node->right));
        else if (node->kind == NODE_SPREAD)
            list_extend(render, &arguments.positional,
                        list_from(render, evaluate(render, node->right)));
        else
            list_append(render, &arguments.positional, evaluate(render, node));
    }
    return arguments;
}

static Value apply_filter_or_test(Render *render, const Node *node, Value subject) {
    Arguments arguments = evaluate_arguments(render, node->items);
    render->line = node->line;

    if (!node->builtin)
        render_fail(render, "the %s '%.*s' is not supported",
                    node->kind == NODE_FILTER ? "filter" : "test", QUOTED(value_text(node->value)));
    return builtin_call(render, node->builtin, subject, arguments);
}

Value evaluate_block_filters(Render *render, const Node *filter, Value text) {
    if (!filter) return text;

    render_descend(render);
    Value subject = evaluate_block_filters(render, filter->left, text);
    render_ascend(render);
    return apply_filter_or_test(render, filter, subject);
}

static Value evaluate_constant(Render *render, const Node *node) {
    (void)render;
    return node->value;
}

static Value evaluate_attribute(Render *render, const Node *node) {
    return value_attribute(render, evaluate(render, node->left), node->value);
}

static Value evaluate_item(Render *render, const Node *node) {
    Value object = evaluate(render, node->left);
    return value_item(render, object, evaluate(render, node->right));
}

static Value evaluate_slice(Render *render, const Node *node) {
    Value object = evaluate(render, node->left);
    Value bounds = evaluate_list(render, node);
    return value_slice(render, object, bounds.items[0], bounds.items[1], bounds.items[2]);
}

static Value evaluate_call(Render *render, const Node *node) {
    Value callee = evaluate(render, node->left);
    Arguments arguments = evaluate_arguments(render, node->items);

    render->line = node->line;
    Value result = value_call(render, callee, arguments);
    render->line = node->line;
    return result;
}

static Value evaluate_filter_or_test(Render *render, const Node *node) {
    return apply_filter_or_test(render, node, evaluate(render, node->left));
}

static Value evaluate_not(Render *render, const Node *node) {
    return bool_value(!evaluate_truth(render, node->left));
}

static Value evaluate_sign(Render *render, const Node *node) {
    return value_with_sign(render, node->op, evaluate(render, node->left));
}

static Value evaluate_arithmetic(Render *render, const Node *node) {
    Value left = evaluate(render, node->left);
    return value_calculate(render, node->op, left, evaluate(render, node->right));
}

static Value evaluate_logic(Render *render, const Node *node) {
    Value left = evaluate(render, node->left);
    bool is_settled = value_is_true(left) == (node->op == OPERATOR_OR);
    return is_settled ? left : evaluate(render, node->right);
}

static Value evaluate_comparison(Render *render, const Node *node) {
    Value left = evaluate(render, node->left);

    for (const Node *operand = node->items; operand; operand = operand->next) {
        Value right = evaluate(render, operand->right);
        if (!value_compare(render, operand->op, left, right)) return bool_value(false);
        left = right;
    }
    return bool_value(true);
}

static Value evaluate_conditional(Render *render, const Node *node) {
    if (evaluate_truth(render, node->condition)) return evaluate(render, node->left);
    if (node->right) return evaluate(render, node->right);

    return undefined_because("an inline 'if' was false and has no 'else'");
}

/* A table, not a switch, so that each level of recursion takes only its own kind's stack. */
static Value (*const EVALUATORS[])(Render *render, const Node *node) = {
    [NODE_CONSTANT] = evaluate_constant,
    [NODE_NAME] = scope_look_up,
    [NODE_LIST] = evaluate_list,
    [NODE_TUPLE] = evaluate_list,
    [NODE_DICT] = evaluate_dict,
    [NODE_ATTRIBUTE] = evaluate_attribute,
    [NODE_ITEM] = evaluate_item,
    [NODE_SLICE] = evaluate_slice,
    [NODE_CALL] = evaluate_call,
    [NODE_FILTER] = evaluate_filter_or_test,
    [NODE_TEST] = evaluate_filter_or_test,
    [NODE_NOT] = evaluate_not,
    [NODE_SIGN] = evaluate_sign,
    [NODE_ARITHMETIC] = evaluate_arithmetic,
    [NODE_LOGIC] = evaluate_logic,
    [NODE_COMPARISON] = evaluate_comparison,
    [NODE_CONDITIONAL] = evaluate_conditional,
};

Value evaluate(Render *render, const Node *node) {
    CHECK(node->kind < COUNT(EVALUATORS));
    render->line = node->line;

    render_descend(render);
    Value value = EVALUATORS[node->kind](render, node);
    render_ascend(render);
    return value;
}

bool evaluate_truth(Render *render, const Node *node) {
    size_t mark = render->heap.temporary_count;
    bool truth = value_is_true(evaluate(render, node));

    heap_release_temporaries(render, mark);
    return truth;
}
