/* parse_operand.c: what stands between operators, with its subscripts, calls, filters and tests. */
#include "text/jinja/builtin.h"
#include "text/jinja/compiler.h"

static Node *constant_node(Compiler *compiler, Value value) {
    Node *node = compiler_node(compiler, NODE_CONSTANT);
    node->value = value;
    return node;
}

static Node *node_around(Compiler *compiler, NodeKind kind, Node *left) {
    Node *node = compiler_node(compiler, kind);
    node->left = left;
    return node;
}

/* The value of a name such as `true`. Absent for a variable. */
static Value named_constant(Text name) {
    if (text_is(name, "true") || text_is(name, "True")) return bool_value(true);
    if (text_is(name, "false") || text_is(name, "False")) return bool_value(false);
    return text_is(name, "none") || text_is(name, "None") ? NONE : ABSENT;
}

Node *parse_variable(Compiler *compiler) {
    Node *node = compiler_node(compiler, NODE_NAME);
    Text name = compiler_expect_name(compiler);
    if (named_constant(name).kind != VALUE_ABSENT)
        compiler_fail(compiler, node->line, "cannot assign to '%.*s'", QUOTED(name));

    node->symbol = compiler_symbol(compiler, name);
    node->value = compiler_keep_text(compiler, name);
    return node;
}

static Node *parse_name(Compiler *compiler) {
    Value constant = named_constant(compiler->token.text);
    if (constant.kind != VALUE_ABSENT) {
        compiler_advance(compiler);
        return constant_node(compiler, constant);
    }

    Node *node = parse_variable(compiler);
    if (node->symbol == SYMBOL_CALLER) compiler->macro_flags |= FLAG_TAKES_CALLER;
    if (node->symbol == SYMBOL_VARARGS) compiler->macro_flags |= FLAG_TAKES_VARARGS;
    if (node->symbol == SYMBOL_KWARGS) compiler->macro_flags |= FLAG_TAKES_KWARGS;
    return node;
}

/* Items up to and including `closer`, with commas between them and perhaps after them. */
static Node *parse_items(Compiler *compiler, ParseFunction *parse_item, const char *closer) {
    NodeList items = {0};

    while (!compiler_at(compiler, closer)) {
        node_list_add(&items, parse_item(compiler));
        if (!compiler_accept(compiler, ",")) break;
    }

    compiler_expect(compiler, closer);
    return items.first;
}

static Node *parse_pair(Compiler *compiler) {
    Node *pair = node_around(compiler, NODE_PAIR, parse_expression(compiler));
    compiler_expect(compiler, ":");
    pair->right = parse_expression(compiler);
    return pair;
}

static Node *parse_container(Compiler *compiler, NodeKind kind, ParseFunction *parse_item,
                             const char *closer) {
    Node *node = compiler_node(compiler, kind);
    node->items = parse_items(compiler, parse_item, closer);
    return node;
}

static Node *parse_parenthesized(Compiler *compiler) {
    Node *node = compiler_at(compiler, ")") ? compiler_node(compiler, NODE_TUPLE)
                                            : parse_tuple_of(compiler, parse_expression);
    compiler_expect(compiler, ")");
    return node;
}

static Node *parse_primary(Compiler *compiler) {
    if (compiler->token.kind == TAG_NAME) return parse_name(compiler);
    if (compiler->token.kind == TAG_LITERAL)
        return constant_node(compiler, compiler_advance(compiler).value);

    if (compiler_accept(compiler, "(")) return parse_parenthesized(compiler);
    if (compiler_accept(compiler, "["))
        return parse_container(compiler, NODE_LIST, parse_expression, "]");
    if (compiler_accept(compiler, "{"))
        return parse_container(compiler, NODE_DICT, parse_pair, "}");

    compiler_unexpected(compiler, "an expression");
}

static Node *parse_argument(Compiler *compiler) {
    Node *node;

    if (compiler_accept(compiler, "*")) {
        node = compiler_node(compiler, NODE_SPREAD);
    } else if (compiler_accept(compiler, "**")) {
        node = compiler_node(compiler, NODE_SPREAD_KEYWORD);
    } else if (tag_token_is(&compiler->next_token, "=") && compiler->token.kind == TAG_NAME) {
        node = compiler_node(compiler, NODE_KEYWORD);
        node->value = compiler_keep_text(compiler, compiler_expect_name(compiler));
        compiler_expect(compiler, "=");
    } else {
        return parse_expression(compiler);
    }

    node->right = parse_expression(compiler);
    return node;
}

/* After the opening parenthesis. */
static Node *parse_arguments(Compiler *compiler) {
    Node *arguments = parse_items(compiler, parse_argument, ")");
    bool past_positional = false;

    for (const Node *node = arguments; node; node = node->next) {
        bool is_positional = node->kind != NODE_KEYWORD && node->kind != NODE_SPREAD &&
                             node->kind != NODE_SPREAD_KEYWORD;

        if ((is_positional && past_positional) || (node->kind == NODE_SPREAD_KEYWORD && node->next))
            compiler_fail(compiler, node->line, "the arguments of this call are out of order");
        if (!is_positional) past_positional = true;
    }
    return arguments;
}

static Node *parse_call(Compiler *compiler, Node *callee) {
    Node *node = node_around(compiler, NODE_CALL, callee);
    node->items = parse_arguments(compiler);
    return node;
}

static Node *parse_dotted(Compiler *compiler, Node *object) {
    if (compiler->token.value.kind == VALUE_INT) {
        Node *item = node_around(compiler, NODE_ITEM, object);
        item->right = parse_primary(compiler);
        return item;
    }

    Node *attribute = node_around(compiler, NODE_ATTRIBUTE, object);
    attribute->value = compiler_keep_text(compiler, compiler_expect_name(compiler));
    return attribute;
}

static Node *parse_slice_bound(Compiler *compiler) {
    if (compiler_at(compiler, ":") || compiler_at(compiler, "]"))
        return constant_node(compiler, NONE);
    return parse_expression(compiler);
}

static Node *parse_subscript(Compiler *compiler, Node *object) {
    Node *node = node_around(compiler, NODE_ITEM, object);
    Node *first = compiler_at(compiler, ":") ? constant_node(compiler, NONE)
                                             : parse_tuple_of(compiler, parse_expression);

    if (compiler_accept(compiler, ":")) {
        Node *stop = parse_slice_bound(compiler);
        stop->next = compiler_accept(compiler, ":") ? parse_slice_bound(compiler)
                                                    : constant_node(compiler, NONE);
        first->next = stop;
        node->kind = NODE_SLICE;
        node->items = first;
    } else {
        node->right = first;
    }

    compiler_expect(compiler, "]");
    return node;
}

static Node *parse_postfixes(Compiler *compiler, Node *node) {
    while (true) {
        if (compiler_accept(compiler, "."))
            node = parse_dotted(compiler, node);
        else if (compiler_accept(compiler, "["))
            node = parse_subscript(compiler, node);
        else if (compiler_accept(compiler, "("))
            node = parse_call(compiler, node);
        else
            return node;
    }
}

Node *parse_filter(Compiler *compiler, Node *subject) {
    Node *node = node_around(compiler, NODE_FILTER, subject);
    node->value = compiler_keep_text(compiler, compiler_expect_name(compiler));
    node->builtin = builtin_find_filter(value_text(node->value));

    if (compiler_accept(compiler, "(")) node->items = parse_arguments(compiler);
    return node;
}

/* As in `is divisibleby 3`. */
static bool at_bare_test_argument(const Compiler *compiler) {
    if (compiler->token.kind == TAG_NAME)
        return !compiler_at(compiler, "else") && !compiler_at(compiler, "or") &&
               !compiler_at(compiler, "and");

    return compiler->token.kind == TAG_LITERAL || compiler_at(compiler, "[") ||
           compiler_at(compiler, "{");
}

static Node *parse_test(Compiler *compiler, Node *subject) {
    bool negated = compiler_accept(compiler, "not");

    Node *node = node_around(compiler, NODE_TEST, subject);
    node->value = compiler_keep_text(compiler, compiler_expect_name(compiler));
    node->builtin = builtin_find(&JINJA_TESTS, value_text(node->value));

    if (compiler_at(compiler, "is"))
        compiler_fail(compiler, node->line, "tests cannot be chained with 'is'");

    if (compiler_accept(compiler, "("))
        node->items = parse_arguments(compiler);
    else if (at_bare_test_argument(compiler))
        node->items = parse_postfixes(compiler, parse_primary(compiler));

    return negated ? node_around(compiler, NODE_NOT, node) : node;
}

static Node *parse_signed(Compiler *compiler) {
    bool negative = compiler_accept(compiler, "-");
    if (!negative && !compiler_accept(compiler, "+"))
        return parse_postfixes(compiler, parse_primary(compiler));

    compiler_descend(compiler);
    Node *node = node_around(compiler, NODE_SIGN, parse_signed(compiler));
    node->op = negative ? OPERATOR_SUBTRACT : OPERATOR_ADD;
    compiler_ascend(compiler);
    return node;
}

Node *parse_operand(Compiler *compiler) {
    Node *node = parse_signed(compiler);

    while (true) {
        if (compiler_accept(compiler, "|"))
            node = parse_filter(compiler, node);
        else if (compiler_accept(compiler, "is"))
            node = parse_test(compiler, node);
        else if (compiler_accept(compiler, "("))
            node = parse_call(compiler, node);
        else
            return node;
    }
}
