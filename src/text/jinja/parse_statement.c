/* parse_statement.c: the tags. Each function starts after its tag's name, and stops before the
 * closing brace of its last tag. */
#include "text/jinja/compiler.h"

static Node *parse_statement(Compiler *compiler);

static void expect_block_close(Compiler *compiler) {
    if (compiler->token.kind != TAG_BLOCK_CLOSE) compiler_unexpected(compiler, "'%}'");
    compiler_advance(compiler);
}

static Node *parse_text(Compiler *compiler, Text text) {
    Node *node = compiler_node(compiler, NODE_CONSTANT);
    node->value = compiler_keep_text(compiler, text);
    return node;
}

static Node *parse_print(Compiler *compiler) {
    Node *node = parse_tuple_of(compiler, parse_expression);
    if (compiler->token.kind != TAG_PRINT_CLOSE) compiler_unexpected(compiler, "'}}'");

    compiler_advance(compiler);
    return node;
}

static bool at_end_of_body(const Compiler *compiler) {
    return compiler_at(compiler, "else") || compiler_at(compiler, "elif") ||
           (compiler->token.kind == TAG_NAME &&
            text_starts_with(compiler->token.text, text_of("end")));
}

/* Up to the end of the template, or to the name of a tag that ends a body. */
static Node *parse_statements(Compiler *compiler) {
    NodeList statements = {0};

    while (compiler->token.kind != TAG_END_OF_TEMPLATE) {
        TagToken token = compiler_advance(compiler);

        if (token.kind == TAG_TEXT) {
            if (token.text.length > 0) node_list_add(&statements, parse_text(compiler, token.text));
        } else if (token.kind == TAG_PRINT_OPEN) {
            node_list_add(&statements, parse_print(compiler));
        } else if (at_end_of_body(compiler)) {
            break;
        } else {
            node_list_add(&statements, parse_statement(compiler));
            expect_block_close(compiler);
        }
    }
    return statements.first;
}

static Node *parse_body(Compiler *compiler) {
    compiler_accept(compiler, ":");
    expect_block_close(compiler);

    compiler_descend(compiler);
    Node *body = parse_statements(compiler);
    compiler_ascend(compiler);
    return body;
}

static Node *parse_body_until(Compiler *compiler, const char *end_tag) {
    Node *body = parse_body(compiler);
    compiler_expect(compiler, end_tag);
    return body;
}

/* A body that runs as a function, so that `break` cannot leave it. */
static Node *parse_function_body(Compiler *compiler, const char *end_tag) {
    bool could_break = compiler->can_break;

    compiler->can_break = false;
    Node *body = parse_body_until(compiler, end_tag);
    compiler->can_break = could_break;
    return body;
}

static Node *parse_target(Compiler *compiler) {
    if (compiler_accept(compiler, "(")) {
        compiler_descend(compiler);
        Node *nested = parse_tuple_of(compiler, parse_target);
        compiler_ascend(compiler);
        compiler_expect(compiler, ")");
        return nested;
    }

    Node *name = parse_variable(compiler);
    if (name->symbol == SYMBOL_LOOP && compiler->inside_for)
        compiler_fail(compiler, name->line, "cannot assign to 'loop' inside a loop");
    return name;
}

static Node *parse_set_target(Compiler *compiler) {
    if (!tag_token_is(&compiler->next_token, ".")) return parse_target(compiler);

    Node *attribute = compiler_node(compiler, NODE_ATTRIBUTE);
    attribute->left = parse_variable(compiler);
    compiler_expect(compiler, ".");
    attribute->value = compiler_keep_text(compiler, compiler_expect_name(compiler));
    return attribute;
}

static Node *parse_filters_after(Compiler *compiler, Node *filter) {
    while (compiler_accept(compiler, "|")) filter = parse_filter(compiler, filter);
    return filter;
}

static void parse_if(Compiler *compiler, Node *node) {
    NodeList branches = {0};

    do {
        Node *branch = compiler_node(compiler, NODE_BRANCH);
        branch->condition = parse_tuple_of(compiler, parse_unconditional);
        branch->body = parse_body(compiler);
        node_list_add(&branches, branch);
    } while (compiler_accept(compiler, "elif"));

    node->items = branches.first;
    if (compiler_accept(compiler, "else")) node->otherwise = parse_body(compiler);
    compiler_expect(compiler, "endif");
}

static void parse_for(Compiler *compiler, Node *node) {
    bool was_inside_for = compiler->inside_for;
    bool could_break = compiler->can_break;
    compiler->inside_for = true;

    node->left = parse_tuple_of(compiler, parse_target);
    compiler_expect(compiler, "in");
    node->right = parse_tuple_of(compiler, parse_unconditional);
    if (compiler_accept(compiler, "if")) node->condition = parse_expression(compiler);
    if (compiler_accept(compiler, "recursive")) node->flags |= FLAG_RECURSIVE;

    compiler->can_break = true;
    node->body = parse_body(compiler);

    compiler->can_break = could_break && !(node->flags & FLAG_RECURSIVE);
    if (compiler_accept(compiler, "else")) node->otherwise = parse_body(compiler);
    compiler_expect(compiler, "endfor");

    compiler->inside_for = was_inside_for;
    compiler->can_break = could_break;
}

static void parse_set(Compiler *compiler, Node *node) {
    node->left = parse_tuple_of(compiler, parse_set_target);

    if (compiler_accept(compiler, "=")) {
        node->right = parse_tuple_of(compiler, parse_expression);
        return;
    }

    node->kind = NODE_SET_BLOCK;
    node->right = parse_filters_after(compiler, NULL);
    node->body = parse_body_until(compiler, "endset");
}

static void parse_filter_block(Compiler *compiler, Node *node) {
    node->right = parse_filters_after(compiler, parse_filter(compiler, NULL));
    node->body = parse_body_until(compiler, "endfilter");
}

static void parse_with(Compiler *compiler, Node *node) {
    NodeList pairs = {0};

    while (compiler->token.kind != TAG_BLOCK_CLOSE) {
        if (pairs.first) compiler_expect(compiler, ",");

        Node *pair = compiler_node(compiler, NODE_PAIR);
        pair->left = parse_tuple_of(compiler, parse_target);
        compiler_expect(compiler, "=");
        pair->right = parse_expression(compiler);
        node_list_add(&pairs, pair);
    }

    node->items = pairs.first;
    node->body = parse_body_until(compiler, "endwith");
}

/* transformers uses this tag to mark text for training. In a prompt it is only a scope. */
static void parse_generation(Compiler *compiler, Node *node) {
    node->body = parse_function_body(compiler, "endgeneration");
}

/* After the opening parenthesis. */
static Node *parse_parameters(Compiler *compiler) {
    NodeList parameters = {0};

    while (!compiler_accept(compiler, ")")) {
        if (parameters.first) compiler_expect(compiler, ",");

        Node *pair = compiler_node(compiler, NODE_PAIR);
        pair->left = parse_variable(compiler);
        if (compiler_accept(compiler, "="))
            pair->right = parse_expression(compiler);
        else if (parameters.last && parameters.last->right)
            compiler_fail(compiler, pair->line, "a parameter without a default follows one with");

        node_list_add(&parameters, pair);
    }
    return parameters.first;
}

static void parse_macro_body(Compiler *compiler, Node *node, const char *end_tag) {
    uint8_t outer_flags = compiler->macro_flags;

    compiler->macro_flags = 0;
    node->body = parse_function_body(compiler, end_tag);
    node->flags = compiler->macro_flags;
    compiler->macro_flags |= outer_flags;

    for (const Node *pair = node->items; pair; pair = pair->next) {
        if (pair->left->symbol == SYMBOL_CALLER) node->flags &= ~FLAG_TAKES_CALLER;
        if (pair->left->symbol == SYMBOL_VARARGS) node->flags &= ~FLAG_TAKES_VARARGS;
        if (pair->left->symbol == SYMBOL_KWARGS) node->flags &= ~FLAG_TAKES_KWARGS;
    }
}

static void parse_macro(Compiler *compiler, Node *node) {
    node->left = parse_variable(compiler);
    compiler_expect(compiler, "(");
    node->items = parse_parameters(compiler);
    parse_macro_body(compiler, node, "endmacro");
}

static void parse_call_block(Compiler *compiler, Node *node) {
    if (compiler_accept(compiler, "(")) node->items = parse_parameters(compiler);

    node->right = parse_expression(compiler);
    if (node->right->kind != NODE_CALL)
        compiler_fail(compiler, node->line, "'call' must be followed by a call");

    parse_macro_body(compiler, node, "endcall");
}

static void parse_loop_control(Compiler *compiler, Node *node) {
    if (!compiler->can_break)
        compiler_fail(compiler, node->line, "'%s' is outside a loop",
                      node->kind == NODE_BREAK ? "break" : "continue");
}

static const struct {
    const char *name;
    NodeKind kind;
    void (*parse)(Compiler *compiler, Node *node);
} TAGS[] = {
    {"if", NODE_IF, parse_if},
    {"for", NODE_FOR, parse_for},
    {"set", NODE_SET, parse_set},
    {"filter", NODE_FILTER_BLOCK, parse_filter_block},
    {"with", NODE_WITH, parse_with},
    {"generation", NODE_WITH, parse_generation},
    {"macro", NODE_MACRO, parse_macro},
    {"call", NODE_CALL_BLOCK, parse_call_block},
    {"break", NODE_BREAK, parse_loop_control},
    {"continue", NODE_CONTINUE, parse_loop_control},
};

static Node *parse_statement(Compiler *compiler) {
    uint32_t line = compiler->token.line;
    Text name = compiler_expect_name(compiler);

    for (size_t i = 0; i < COUNT(TAGS); i++) {
        if (!text_is(name, TAGS[i].name)) continue;

        Node *node = compiler_node(compiler, TAGS[i].kind);
        node->line = line;
        TAGS[i].parse(compiler, node);
        return node;
    }
    compiler_fail(compiler, line, "the tag '%.*s' is not supported", QUOTED(name));
}

Node *parse_template(Compiler *compiler) {
    Node *body = parse_statements(compiler);

    if (compiler->token.kind != TAG_END_OF_TEMPLATE)
        compiler_fail(compiler, compiler->token.line, "'%.*s' has no tag to close",
                      QUOTED(compiler->token.text));
    return body;
}
