/* loop.c: `for`, and the `loop` variable.
 * As in Jinja, a loop's `if` tests an item only when the item is needed, so it sees what earlier
 * turns did, unless a field such as `last` or `length` has looked ahead. */
#include "text/jinja/collection.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/operator.h"

/* Lives on the C stack. */
struct Loop {
    const Node *node;
    Scope *scope;   /* The one that the loop stands in. */
    Loop *previous; /* The one that was running when it began. */
    uint32_t serial;
    int64_t depth; /* Of recursion, from 1. */

    Iterator source;
    Value ahead; /* A list of the items that were taken from the source before their turn. */
    int64_t index;
    Value item;
    Value previous_item;

    Value last_changed;
    bool was_consulted;
};

static bool passes_condition(Render *render, Loop *loop, Value item) {
    Scope scope;
    size_t mark = render->heap.temporary_count;

    render_descend(render);
    scope_enter(render, &scope, loop->scope);
    scope_assign(render, loop->node->left, item);
    bool passes = evaluate_truth(render, loop->node->condition);
    scope_leave(render);
    render_ascend(render);

    heap_release_temporaries(render, mark);
    return passes;
}

static bool take_from_source(Render *render, Loop *loop, Value *item) {
    while (iterator_next(render, &loop->source, item))
        if (!loop->node->condition || passes_condition(render, loop, *item)) return true;
    return false;
}

static void look_ahead(Render *render, Loop *loop, size_t count) {
    for (Value item; loop->ahead.length < count && take_from_source(render, loop, &item);) {
        Value longer = loop->ahead;
        list_append(render, &longer, item);
        value_store(render, &loop->ahead, longer);
    }
}

static bool advance(Render *render, Loop *loop) {
    Value item;

    if (loop->ahead.length > 0) {
        item = loop->ahead.items[0];
        value_store(render, &loop->ahead, list_part(loop->ahead, 1, loop->ahead.length - 1));
    } else if (!take_from_source(render, loop, &item)) {
        return false;
    }

    loop->previous_item = loop->item;
    loop->item = item;
    loop->index++;
    return true;
}

/* A turn is idle when it never looked at its item and left nothing behind. Every later turn would
 * then do the same, so the loop can stop. Templates written without `break` search with
 * `for ...: if not ns.found`, and this keeps them from taking quadratic time. */
static Flow run_turn(Render *render, Loop *loop, bool *was_idle) {
    const Node *node = loop->node;
    size_t temporaries = render->heap.temporary_count;
    size_t output = output_mark(render);
    size_t changes = render->changes;

    Scope scope;
    scope_enter(render, &scope, loop->scope);
    scope_assign(render, node->left, loop->item);
    const Binding *target = scope.bindings;
    scope_bind(render, SYMBOL_LOOP, (Value){.kind = VALUE_LOOP, .length = loop->serial});

    loop->was_consulted = false;
    Flow flow = run_statements(render, node->body);

    *was_idle = node->left->kind == NODE_NAME && !target->was_read && !loop->was_consulted &&
                output_mark(render) == output && render->changes == changes;

    scope_leave(render);
    heap_release_temporaries(render, temporaries);
    return flow;
}

/* Returns whether any turn ran to its end. That, in Jinja, is what keeps `else` from running. */
static bool run_turns(Render *render, Loop *loop) {
    bool can_skip_items = !loop->node->condition && loop->source.source.kind != VALUE_GENERATOR;
    bool any_finished = false;

    while (advance(render, loop)) {
        bool was_idle;
        Flow flow = run_turn(render, loop, &was_idle);

        if (flow == FLOW_NEXT) any_finished = true;
        if (flow == FLOW_BREAK || (was_idle && can_skip_items)) break;
    }
    return any_finished;
}

static Flow run_over(Render *render, const Node *node, Scope *scope, Value iterable,
                     int64_t depth) {
    Loop loop = {
        .node = node,
        .scope = scope,
        .previous = render->loop,
        .serial = ++render->last_serial,
        .depth = depth,
        .source = iterator_over(render, iterable),
        .ahead = EMPTY_LIST,
    };

    render_descend(render);
    render->loop = &loop;
    bool any_finished = run_turns(render, &loop);
    render->loop = loop.previous;
    render_ascend(render);

    value_release(render, loop.ahead);
    value_release(render, loop.last_changed);
    if (any_finished) return FLOW_NEXT;

    Scope otherwise;
    scope_enter(render, &otherwise, scope);
    Flow flow = run_statements(render, node->otherwise);
    scope_leave(render);
    return flow;
}

Flow loop_run(Render *render, const Node *node) {
    return run_over(render, node, render->scope, evaluate(render, node->right), 1);
}

static Loop *consult(Render *render, Value variable) {
    for (Loop *loop = render->loop; loop; loop = loop->previous) {
        render_spend(render, 1);
        if (loop->serial != variable.length) continue;

        loop->was_consulted = true;
        return loop;
    }
    render_fail(render, "using 'loop' after its loop has ended is not supported");
}

Value loop_recurse(Render *render, Value variable, Arguments arguments) {
    const Loop *loop = consult(render, variable);

    if (!(loop->node->flags & FLAG_RECURSIVE))
        render_fail(render, "only a loop marked 'recursive' can be called");
    if (arguments.positional.length != 1 || arguments.keywords.length > 0)
        render_fail(render, "'loop' takes one argument");

    size_t mark = output_mark(render);
    run_over(render, loop->node, loop->scope, arguments.positional.items[0], loop->depth + 1);
    return output_take(render, mark);
}

static int64_t count_remaining(Render *render, Loop *loop) {
    ValueKind kind = loop->source.source.kind;
    if (loop->node->condition || kind == VALUE_GENERATOR || kind == VALUE_STRING) {
        look_ahead(render, loop, SIZE_MAX);
        return loop->ahead.length;
    }
    return loop->source.source.length - loop->index;
}

static Value next_item(Render *render, Loop *loop) {
    look_ahead(render, loop, 1);
    return loop->ahead.length > 0 ? loop->ahead.items[0] : ABSENT;
}

Value loop_field(Render *render, Value variable, Text name) {
    Loop *loop = consult(render, variable);

    if (text_is(name, "index0")) return int_value(loop->index - 1);
    if (text_is(name, "index")) return int_value(loop->index);
    if (text_is(name, "first")) return bool_value(loop->index == 1);
    if (text_is(name, "last")) return bool_value(next_item(render, loop).kind == VALUE_ABSENT);
    if (text_is(name, "length")) return int_value(loop->index + count_remaining(render, loop));
    if (text_is(name, "revindex0")) return int_value(count_remaining(render, loop));
    if (text_is(name, "revindex")) return int_value(count_remaining(render, loop) + 1);
    if (text_is(name, "depth0")) return int_value(loop->depth - 1);
    if (text_is(name, "depth")) return int_value(loop->depth);

    if (text_is(name, "previtem"))
        return value_or(loop->previous_item, undefined_because("there is no previous item"));
    if (text_is(name, "nextitem"))
        return value_or(next_item(render, loop), undefined_because("there is no next item"));
    return ABSENT;
}

static Value method_cycle(const Call *call) {
    const Loop *loop = consult(call->render, call->self);
    Value choices = call->rest.positional;

    if (choices.length == 0) render_fail(call->render, "'cycle' needs something to cycle through");
    return choices.items[(loop->index - 1) % choices.length];
}

static Value method_changed(const Call *call) {
    Render *render = call->render;
    Loop *loop = consult(render, call->self);
    if (value_equals(render, loop->last_changed, call->rest.positional)) return bool_value(false);

    value_store(render, &loop->last_changed, call->rest.positional);
    render->changes++;
    return bool_value(true);
}

static const Builtin METHODS[] = {
    {"cycle", method_cycle, .variadic = true},
    {"changed", method_changed, .variadic = true},
};

const BuiltinTable JINJA_LOOP_METHODS = {METHODS, COUNT(METHODS)};
