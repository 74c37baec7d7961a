/* scope.c: variables. Only a scope's own statements assign in it, and none of them runs in the
 * middle of another, so a variable's value needs no holding while an expression uses it. */
#include "text/jinja/collection.h"
#include "text/jinja/interpreter.h"

void scope_enter(Render *render, Scope *scope, Scope *outer) {
    render_spend(render, 2);

    *scope = (Scope){.outer = outer, .previous = render->scope, .serial = ++render->last_serial};
    render->scope = scope;
}

void scope_leave(Render *render) {
    Scope *scope = render->scope;

    while (scope->bindings) {
        Binding *binding = scope->bindings;
        scope->bindings = binding->next;

        value_release(render, binding->value);
        binding->next = render->spare_bindings;
        render->spare_bindings = binding;
    }
    render->scope = scope->previous;
}

static Binding *find_binding(Render *render, const Scope *scope, uint32_t symbol) {
    size_t passed = 0;
    Binding *binding = scope->bindings;
    for (; binding && binding->symbol != symbol; binding = binding->next) passed++;

    render_spend(render, (passed + 3) / 4);
    return binding;
}

Value scope_look_up(Render *render, const Node *name) {
    for (const Scope *scope = render->scope; scope; scope = scope->outer) {
        Binding *binding = find_binding(render, scope, name->symbol);
        if (!binding) continue;

        binding->was_read = true;
        return binding->value;
    }

    if (name->flags & FLAG_HIDES_CONTEXT) return undefined_value(ABSENT, name->value);
    return render->context[name->symbol];
}

Binding *scope_bind(Render *render, uint32_t symbol, Value value) {
    Scope *scope = render->scope;
    Binding *binding = find_binding(render, scope, symbol);
    if (binding) {
        value_store(render, &binding->value, value);
        return binding;
    }

    binding = render->spare_bindings;
    if (binding)
        render->spare_bindings = binding->next;
    else
        binding = heap_carve(render, sizeof *binding);

    *binding = (Binding){.symbol = symbol, .value = value_retain(value), .next = scope->bindings};
    scope->bindings = binding;
    return binding;
}

void namespace_put(Render *render, Value namespace, Value name, Value value) {
    if (namespace.kind != VALUE_NAMESPACE)
        render_fail(render, "cannot assign attribute on non-namespace object");
    if (name.kind == VALUE_STRING && text_starts_with(value_text(name), text_of("_")))
        render_fail(render, "a namespace cannot hold '%.*s', which starts with an underscore",
                    QUOTED(value_text(name)));

    Value attributes = namespace.items[0];
    dict_put(render, &attributes, name, value);
    value_store(render, &namespace.items[0], attributes);
    render->changes++;
}

static void unpack(Render *render, const Node *targets, Value iterable) {
    /* Held, as one of the targets may be the variable that it came from. */
    Value items = value_hold(render, list_from(render, iterable));

    size_t wanted = 0;
    for (const Node *target = targets; target; target = target->next) wanted++;
    if (items.length != wanted)
        render_fail(render, "expected %zu values to unpack, not %u", wanted, items.length);

    render_spend(render, 2 * wanted);
    for (size_t i = 0; targets; targets = targets->next)
        scope_assign(render, targets, items.items[i++]);
}

void scope_assign(Render *render, const Node *target, Value value) {
    if (target->kind == NODE_NAME)
        scope_bind(render, target->symbol, value);
    else if (target->kind == NODE_ATTRIBUTE)
        namespace_put(render, scope_look_up(render, target->left), target->value, value);
    else
        unpack(render, target->items, value);
}
