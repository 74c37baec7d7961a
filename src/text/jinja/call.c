/* call.c: calling macros, and whatever else can be called. */
#include "text/jinja/collection.h"
#include "text/jinja/interpreter.h"

Value macro_value(const Render *render, const Node *definition) {
    return (Value){.kind = VALUE_MACRO, .length = render->scope->serial, .macro = definition};
}

static Text macro_name(const Node *definition) {
    return definition->left ? value_text(definition->left->value) : text_of("caller");
}

static Scope *defining_scope(Render *render, Value macro) {
    render_spend(render, render->depth / 4);

    for (Scope *scope = render->scope; scope; scope = scope->previous)
        if (scope->serial == macro.length) return scope;

    render_fail(render, "calling '%.*s' after the block that defined it has ended is not supported",
                QUOTED(macro_name(macro.macro)));
}

/* Removes one argument: the next positional one, or else the keyword. Absent for neither. */
static Value take_argument(Render *render, Arguments *arguments, Value name) {
    Value *positional = &arguments->positional;
    if (positional->length > 0) {
        Value first = positional->items[0];
        *positional = list_part(*positional, 1, positional->length - 1);
        return first;
    }

    Value keywords = arguments->keywords;
    Value found = dict_get(render, keywords, name);
    if (found.kind == VALUE_ABSENT) return found;

    arguments->keywords = dict_with_room(render, keywords.length - 1);
    for (size_t i = 0; i < keywords.length; i++) {
        Value key = dict_key_at(keywords, i);
        if (!text_equals(value_text(key), value_text(name)))
            dict_put(render, &arguments->keywords, key, dict_value_at(keywords, i));
    }
    return found;
}

static void bind_leftovers(Render *render, const Node *macro, Arguments arguments) {
    if (macro->flags & FLAG_TAKES_VARARGS)
        scope_bind(render, SYMBOL_VARARGS, value_as(VALUE_TUPLE, arguments.positional));
    else if (arguments.positional.length > 0)
        render_fail(render, "macro '%.*s' got too many arguments", QUOTED(macro_name(macro)));

    arguments.positional = EMPTY_LIST;
    if (macro->flags & FLAG_TAKES_CALLER) {
        Value caller = take_argument(render, &arguments, literal_value("caller"));
        scope_bind(render, SYMBOL_CALLER,
                   value_is_given(caller) ? caller : undefined_because("No caller defined"));
    }

    if (macro->flags & FLAG_TAKES_KWARGS)
        scope_bind(render, SYMBOL_KWARGS, arguments.keywords);
    else if (arguments.keywords.length > 0)
        render_fail(render, "macro '%.*s' takes no keyword argument '%.*s'",
                    QUOTED(macro_name(macro)),
                    QUOTED(value_text(dict_key_at(arguments.keywords, 0))));
}

static void bind_parameters(Render *render, const Node *macro, Arguments arguments) {
    Value passed = EMPTY_LIST;

    for (const Node *pair = macro->items; pair; pair = pair->next) {
        Value name = pair->left->value;
        Value argument = take_argument(render, &arguments, name);

        list_append(render, &passed, argument);
        scope_bind(render, pair->left->symbol, value_or(argument, undefined_value(ABSENT, name)));
    }
    bind_leftovers(render, macro, arguments);

    /* Defaults come last, as they may read the other parameters. */
    size_t at = 0;
    for (const Node *pair = macro->items; pair; pair = pair->next)
        if (passed.items[at++].kind == VALUE_ABSENT && pair->right)
            scope_bind(render, pair->left->symbol, evaluate(render, pair->right));
}

static Value call_macro(Render *render, Value macro, Arguments arguments) {
    Scope scope;
    size_t temporaries = render->heap.temporary_count;
    size_t mark = output_mark(render);

    render_descend(render);
    scope_enter(render, &scope, defining_scope(render, macro));
    bind_parameters(render, macro.macro, arguments);
    run_statements(render, macro.macro->body);
    scope_leave(render);
    render_ascend(render);

    heap_release_temporaries(render, temporaries);
    return output_take(render, mark);
}

Value value_call(Render *render, Value callee, Arguments arguments) {
    switch (callee.kind) {
    case VALUE_MACRO: return call_macro(render, callee, arguments);
    case VALUE_LOOP: return loop_recurse(render, callee, arguments);
    case VALUE_FUNCTION: return builtin_call(render, callee.function, NONE, arguments);
    case VALUE_METHOD:
        return builtin_call(render, callee.items[1].function, callee.items[0], arguments);
    default:
        value_expect_defined(render, callee);
        render_fail(render, "'%s' object is not callable", value_type(callee));
    }
}
