/* interpreter.h: running the tree. */
#ifndef SNUG_TEXT_JINJA_INTERPRETER_H
#define SNUG_TEXT_JINJA_INTERPRETER_H

#include "text/jinja/builtin.h"

/* How a body ended. */
typedef enum Flow {
    FLOW_NEXT,
    FLOW_BREAK,
    FLOW_CONTINUE,
} Flow;

struct Binding {
    uint32_t symbol;
    bool was_read;
    Value value;
    Binding *next;
};

/* Lives on the C stack. Every body but an `if`'s has one, and so has each turn of a loop. */
struct Scope {
    Scope *outer;    /* The one around it in the template's text. */
    Scope *previous; /* The one that was running when it was entered. */
    Binding *bindings;
    uint32_t serial;
};

/* scope.c */
void scope_enter(Render *render, Scope *scope, Scope *outer);
void scope_leave(Render *render);
Value scope_look_up(Render *render, const Node *name);
Binding *scope_bind(Render *render, uint32_t symbol, Value value);

/* `target` is a name, a namespace's attribute, or a tuple of targets. */
void scope_assign(Render *render, const Node *target, Value value);

void namespace_put(Render *render, Value namespace, Value name, Value value);

/* evaluate.c */
Value evaluate(Render *render, const Node *node);
Arguments evaluate_arguments(Render *render, const Node *list);

/* Leaves no temporaries. */
bool evaluate_truth(Render *render, const Node *node);

/* A chain of filters from a block's tag, with the block's text as the first subject. */
Value evaluate_block_filters(Render *render, const Node *filter, Value text);

/* statement.c */
Flow run_statements(Render *render, const Node *list);
Flow run_in_scope(Render *render, const Node *list);

/* call.c */
Value macro_value(const Render *render, const Node *definition);
Value value_call(Render *render, Value callee, Arguments arguments);

/* loop.c */
Flow loop_run(Render *render, const Node *node);
Value loop_recurse(Render *render, Value variable, Arguments arguments);

/* Absent for a name that is not a field. */
Value loop_field(Render *render, Value variable, Text name);

#endif
