/* statement.c: every statement but the loop. */
#include "text/jinja/collection.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/print.h"

static Flow run_print(Render *render, const Node *node) {
    output_value(render, evaluate(render, node));
    return FLOW_NEXT;
}

static Flow run_if(Render *render, const Node *node) {
    for (const Node *branch = node->items; branch; branch = branch->next)
        if (evaluate_truth(render, branch->condition)) return run_statements(render, branch->body);

    return run_statements(render, node->otherwise);
}

static Flow run_set(Render *render, const Node *node) {
    scope_assign(render, node->left, evaluate(render, node->right));
    return FLOW_NEXT;
}

/* Runs a block's body for its text, and filters that. A `break` drops the text. */
static Flow run_filtered(Render *render, const Node *node, Value *result) {
    Scope scope;
    size_t mark = output_mark(render);

    scope_enter(render, &scope, render->scope);
    Flow flow = run_statements(render, node->body);
    *result = output_take(render, mark);

    if (flow == FLOW_NEXT)
        *result = value_hold(render, evaluate_block_filters(render, node->right, *result));
    scope_leave(render);
    return flow;
}

static Flow run_set_block(Render *render, const Node *node) {
    Value result;
    Flow flow = run_filtered(render, node, &result);

    if (flow == FLOW_NEXT) scope_assign(render, node->left, result);
    return flow;
}

static Flow run_filter_block(Render *render, const Node *node) {
    Value result;
    Flow flow = run_filtered(render, node, &result);

    if (flow == FLOW_NEXT) output_text(render, value_expect_string(render, result));
    return flow;
}

static Flow run_with(Render *render, const Node *node) {
    Value values = EMPTY_LIST;
    for (const Node *pair = node->items; pair; pair = pair->next)
        list_append(render, &values, evaluate(render, pair->right));

    Scope scope;
    scope_enter(render, &scope, render->scope);

    size_t at = 0;
    for (const Node *pair = node->items; pair; pair = pair->next)
        scope_assign(render, pair->left, values.items[at++]);

    Flow flow = run_statements(render, node->body);
    scope_leave(render);
    return flow;
}

static Flow run_macro(Render *render, const Node *node) {
    scope_assign(render, node->left, macro_value(render, node));
    return FLOW_NEXT;
}

static Flow run_call_block(Render *render, const Node *node) {
    Value callee = evaluate(render, node->right->left);
    Arguments arguments = evaluate_arguments(render, node->right->items);
    dict_put(render, &arguments.keywords, literal_value("caller"), macro_value(render, node));

    output_text(render, value_expect_string(render, value_call(render, callee, arguments)));
    return FLOW_NEXT;
}

static Flow run_loop_control(Render *render, const Node *node) {
    (void)render;
    return node->kind == NODE_BREAK ? FLOW_BREAK : FLOW_CONTINUE;
}

static Flow (*const RUNNERS[])(Render *render, const Node *node) = {
    [NODE_IF] = run_if,
    [NODE_FOR] = loop_run,
    [NODE_SET] = run_set,
    [NODE_SET_BLOCK] = run_set_block,
    [NODE_FILTER_BLOCK] = run_filter_block,
    [NODE_WITH] = run_with,
    [NODE_MACRO] = run_macro,
    [NODE_CALL_BLOCK] = run_call_block,
    [NODE_BREAK] = run_loop_control,
    [NODE_CONTINUE] = run_loop_control,
};

Flow run_statements(Render *render, const Node *list) {
    size_t mark = render->heap.temporary_count;
    Flow flow = FLOW_NEXT;
    render_descend(render);

    for (const Node *node = list; node && flow == FLOW_NEXT; node = node->next) {
        render->line = node->line;
        render_spend(render, 1);

        flow = RUNNERS[node->kind] ? RUNNERS[node->kind](render, node) : run_print(render, node);
        heap_release_temporaries(render, mark);
    }

    render_ascend(render);
    return flow;
}

Flow run_in_scope(Render *render, const Node *list) {
    Scope scope;

    scope_enter(render, &scope, render->scope);
    Flow flow = run_statements(render, list);
    scope_leave(render);
    return flow;
}
