/* parse_expression.c: operators, from the loosest to the tightest. */
#include "text/jinja/compiler.h"

typedef enum Precedence {
    PRECEDENCE_OR,
    PRECEDENCE_AND,
    PRECEDENCE_NOT,
    PRECEDENCE_COMPARISON,
    PRECEDENCE_SUM,
    PRECEDENCE_CONCATENATION,
    PRECEDENCE_PRODUCT,
    PRECEDENCE_POWER, /* Unlike Python's, it groups to the left. */
    PRECEDENCE_OPERAND,
} Precedence;

static const struct {
    const char *spelling;
    Precedence precedence;
    Operator op;
} OPERATORS[] = {
    {"or", PRECEDENCE_OR, OPERATOR_OR},
    {"and", PRECEDENCE_AND, OPERATOR_AND},
    {"==", PRECEDENCE_COMPARISON, OPERATOR_EQUAL},
    {"!=", PRECEDENCE_COMPARISON, OPERATOR_NOT_EQUAL},
    {"<", PRECEDENCE_COMPARISON, OPERATOR_LESS},
    {"<=", PRECEDENCE_COMPARISON, OPERATOR_LESS_EQUAL},
    {">", PRECEDENCE_COMPARISON, OPERATOR_GREATER},
    {">=", PRECEDENCE_COMPARISON, OPERATOR_GREATER_EQUAL},
    {"in", PRECEDENCE_COMPARISON, OPERATOR_IN},
    {"not", PRECEDENCE_COMPARISON, OPERATOR_NOT_IN},
    {"+", PRECEDENCE_SUM, OPERATOR_ADD},
    {"-", PRECEDENCE_SUM, OPERATOR_SUBTRACT},
    {"~", PRECEDENCE_CONCATENATION, OPERATOR_CONCATENATE},
    {"*", PRECEDENCE_PRODUCT, OPERATOR_MULTIPLY},
    {"/", PRECEDENCE_PRODUCT, OPERATOR_DIVIDE},
    {"//", PRECEDENCE_PRODUCT, OPERATOR_FLOOR_DIVIDE},
    {"%", PRECEDENCE_PRODUCT, OPERATOR_MODULO},
    {"**", PRECEDENCE_POWER, OPERATOR_POWER},
};

static Node *parse_at(Compiler *compiler, Precedence precedence);

/* An operator of this precedence and its right side, or NULL when none comes next. */
static Node *parse_operator(Compiler *compiler, Precedence precedence, NodeKind kind) {
    for (size_t i = 0; i < COUNT(OPERATORS); i++) {
        if (OPERATORS[i].precedence != precedence) continue;
        if (!compiler_accept(compiler, OPERATORS[i].spelling)) continue;

        Node *node = compiler_node(compiler, kind);
        node->op = OPERATORS[i].op;
        if (node->op == OPERATOR_NOT_IN) compiler_expect(compiler, "in");

        node->right = parse_at(compiler, precedence + 1);
        return node;
    }
    return NULL;
}

static Node *parse_chain(Compiler *compiler, Precedence precedence, NodeKind kind) {
    Node *left = parse_at(compiler, precedence + 1);

    for (Node *node; (node = parse_operator(compiler, precedence, kind)); left = node)
        node->left = left;
    return left;
}

static Node *parse_not(Compiler *compiler) {
    if (!compiler_accept(compiler, "not")) return parse_at(compiler, PRECEDENCE_COMPARISON);

    compiler_descend(compiler);
    Node *node = compiler_node(compiler, NODE_NOT);
    node->left = parse_not(compiler);
    compiler_ascend(compiler);
    return node;
}

static Node *parse_comparison(Compiler *compiler) {
    Node *left = parse_at(compiler, PRECEDENCE_SUM);

    NodeList operands = {0};
    for (Node *operand; (operand = parse_operator(compiler, PRECEDENCE_COMPARISON, NODE_OPERAND));)
        node_list_add(&operands, operand);
    if (!operands.first) return left;

    Node *node = compiler_node(compiler, NODE_COMPARISON);
    node->left = left;
    node->items = operands.first;
    return node;
}

static Node *parse_at(Compiler *compiler, Precedence precedence) {
    switch (precedence) {
    case PRECEDENCE_OR:
    case PRECEDENCE_AND: return parse_chain(compiler, precedence, NODE_LOGIC);
    case PRECEDENCE_NOT: return parse_not(compiler);
    case PRECEDENCE_COMPARISON: return parse_comparison(compiler);
    case PRECEDENCE_OPERAND: return parse_operand(compiler);
    default: return parse_chain(compiler, precedence, NODE_ARITHMETIC);
    }
}

Node *parse_unconditional(Compiler *compiler) {
    return parse_at(compiler, PRECEDENCE_OR);
}

Node *parse_expression(Compiler *compiler) {
    compiler_descend(compiler);
    Node *result = parse_unconditional(compiler);

    while (compiler_accept(compiler, "if")) {
        Node *node = compiler_node(compiler, NODE_CONDITIONAL);
        node->left = result;
        node->condition = parse_unconditional(compiler);
        if (compiler_accept(compiler, "else")) node->right = parse_expression(compiler);
        result = node;
    }

    compiler_ascend(compiler);
    return result;
}

static bool at_tuple_end(const Compiler *compiler) {
    return compiler->token.kind == TAG_PRINT_CLOSE || compiler->token.kind == TAG_BLOCK_CLOSE ||
           compiler_at(compiler, ")");
}

Node *parse_tuple_of(Compiler *compiler, ParseFunction *parse_item) {
    Node *first = parse_item(compiler);
    if (!compiler_at(compiler, ",")) return first;

    Node *tuple = compiler_node(compiler, NODE_TUPLE);
    NodeList items = {first, first};
    while (compiler_accept(compiler, ",") && !at_tuple_end(compiler))
        node_list_add(&items, parse_item(compiler));

    tuple->items = items.first;
    return tuple;
}
