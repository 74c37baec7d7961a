/* resolve.c: the two things that Jinja decides from the whole tree.
 *
 * A variable whose first mention in a scope is an assignment outside any `if` belongs to the
 * template: until it is set, the scopes inside see it as undefined, whatever the caller passed.
 *
 * An unknown filter or test is an error at once, except under an `if`, where it waits its turn. */
#include "text/jinja/compiler.h"

/* A chain such as a + b + c is as deep as it is long. */
#define TREE_DEPTH_MAX 400

typedef struct Mention {
    uint32_t level; /* Of the outermost open scope that names the variable, or 0. */
    bool is_assignment;
} Mention;

typedef struct Resolver {
    Compiler *compiler;
    Mention *mentions; /* By symbol. */
    uint32_t level;
    uint32_t depth;
    bool under_if;
} Resolver;

static void read_nodes(Resolver *resolver, Node *list);

static void mention(Resolver *resolver, Node *name, bool is_assignment) {
    Mention *first = &resolver->mentions[name->symbol];

    if (first->level == 0)
        *first = (Mention){resolver->level, is_assignment && !resolver->under_if};
    if (first->is_assignment) name->flags |= FLAG_HIDES_CONTEXT;
}

static void assign_target(Resolver *resolver, Node *target) {
    if (target->kind == NODE_NAME) mention(resolver, target, true);
    if (target->kind == NODE_ATTRIBUTE) mention(resolver, target->left, false);

    for (Node *item = target->items; item; item = item->next) assign_target(resolver, item);
}

static void read_children(Resolver *resolver, Node *node) {
    read_nodes(resolver, node->condition);
    read_nodes(resolver, node->left);
    read_nodes(resolver, node->right);
    read_nodes(resolver, node->items);
    read_nodes(resolver, node->body);
    read_nodes(resolver, node->otherwise);
}

static void read_conditional(Resolver *resolver, Node *node) {
    bool was_under_if = resolver->under_if;

    resolver->under_if = true;
    read_children(resolver, node);
    resolver->under_if = was_under_if;
}

static void read_filter_or_test(Resolver *resolver, Node *node) {
    if (!node->builtin && !resolver->under_if)
        compiler_fail(resolver->compiler, node->line, "the %s '%.*s' is not supported",
                      node->kind == NODE_FILTER ? "filter" : "test",
                      QUOTED(value_text(node->value)));

    read_children(resolver, node);
}

/* Visits the parts of a node that run in the scope where it stands. */
static void read_node(Resolver *resolver, Node *node) {
    switch (node->kind) {
    case NODE_NAME: mention(resolver, node, false); break;

    case NODE_IF:
    case NODE_CONDITIONAL: read_conditional(resolver, node); break;

    case NODE_FILTER:
    case NODE_TEST: read_filter_or_test(resolver, node); break;

    case NODE_SET:
        read_nodes(resolver, node->right);
        assign_target(resolver, node->left);
        break;

    case NODE_SET_BLOCK:
    case NODE_MACRO: assign_target(resolver, node->left); break;

    case NODE_FOR:
    case NODE_FILTER_BLOCK:
    case NODE_CALL_BLOCK: read_nodes(resolver, node->right); break;

    case NODE_WITH:
        for (Node *pair = node->items; pair; pair = pair->next) read_nodes(resolver, pair->right);
        break;

    default: read_children(resolver, node);
    }
}

static void read_nodes(Resolver *resolver, Node *list) {
    if (!list) return;
    if (++resolver->depth > TREE_DEPTH_MAX)
        compiler_fail(resolver->compiler, list->line, "this expression is nested too deeply");

    for (Node *node = list; node; node = node->next) read_node(resolver, node);
    resolver->depth--;
}

static void resolve_scopes_within(Resolver *resolver, Node *list);

/* `header` is any part of the opening tag that runs inside the scope. */
static void resolve_scope(Resolver *resolver, Node *header, Node *body) {
    if (!header && !body) return;

    resolver->level++;
    read_nodes(resolver, header);
    read_nodes(resolver, body);
    resolve_scopes_within(resolver, body);

    for (uint32_t i = 0; i < resolver->compiler->template->symbol_count; i++)
        if (resolver->mentions[i].level == resolver->level) resolver->mentions[i].level = 0;
    resolver->level--;
}

static void resolve_scopes_within(Resolver *resolver, Node *list) {
    for (Node *node = list; node; node = node->next) {
        switch (node->kind) {
        case NODE_IF:
            resolve_scopes_within(resolver, node->items);
            resolve_scopes_within(resolver, node->otherwise);
            break;

        case NODE_BRANCH: resolve_scopes_within(resolver, node->body); break;

        case NODE_FOR:
            resolve_scope(resolver, node->condition, NULL);
            resolve_scope(resolver, NULL, node->body);
            resolve_scope(resolver, NULL, node->otherwise);
            break;

        case NODE_SET_BLOCK: resolve_scope(resolver, node->right, node->body); break;

        case NODE_MACRO:
        case NODE_CALL_BLOCK: resolve_scope(resolver, node->items, node->body); break;

        default: resolve_scope(resolver, NULL, node->body);
        }
    }
}

void resolve_template(Compiler *compiler) {
    size_t bytes = compiler->template->symbol_count * sizeof(Mention);
    Resolver resolver = {.compiler = compiler, .mentions = compiler_scratch(compiler, bytes)};

    memset(resolver.mentions, 0, bytes);
    resolve_scope(&resolver, NULL, compiler->template->body);
}
