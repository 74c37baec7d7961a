/* compiler.h: what the lexer, the parsers and the resolver share. */
#ifndef SNUG_TEXT_JINJA_COMPILER_H
#define SNUG_TEXT_JINJA_COMPILER_H

#include <setjmp.h>

#include "text/jinja/syntax.h"

#define COMPILER_SYMBOLS_MAX 2048

typedef enum TagTokenKind {
    TAG_END_OF_TEMPLATE,
    TAG_TEXT,
    TAG_PRINT_OPEN,
    TAG_PRINT_CLOSE,
    TAG_BLOCK_OPEN,
    TAG_BLOCK_CLOSE,
    TAG_NAME,
    TAG_PUNCTUATION,
    TAG_LITERAL,
} TagTokenKind;

typedef struct TagToken {
    TagTokenKind kind;
    uint32_t line;
    Text text;   /* As in the source. */
    Value value; /* Of a literal. */
} TagToken;

typedef struct Lexer {
    Text source;
    Text rest;
    uint32_t line;
    TagTokenKind closer; /* Of the tag that is open, or TAG_TEXT outside any. */
    uint32_t open_brackets;
} Lexer;

typedef struct Compiler {
    Lexer lexer;
    TagToken token;
    TagToken next_token;

    JinjaTemplate *template;
    Arena *storage;
    Arena *workspace;

    uint32_t depth;
    bool inside_for;
    bool can_break;
    uint8_t macro_flags; /* What the macro being parsed has been seen to take. */

    Error *err;
    jmp_buf escape;
} Compiler;

/* compiler.c */
_Noreturn void compiler_fail(Compiler *compiler, uint32_t line, const char *format, ...)
    PRINTF_LIKE(3);
_Noreturn void compiler_unexpected(Compiler *compiler, const char *wanted);

void *compiler_scratch(Compiler *compiler, size_t bytes);
Value compiler_keep_text(Compiler *compiler, Text text);
uint32_t compiler_symbol(Compiler *compiler, Text name);
Node *compiler_node(Compiler *compiler, NodeKind kind);

void compiler_descend(Compiler *compiler);
void compiler_ascend(Compiler *compiler);

/* `spelling` is a name or punctuation. */
bool tag_token_is(const TagToken *token, const char *spelling);
bool compiler_at(const Compiler *compiler, const char *spelling);
bool compiler_accept(Compiler *compiler, const char *spelling);
void compiler_expect(Compiler *compiler, const char *spelling);
Text compiler_expect_name(Compiler *compiler);
TagToken compiler_advance(Compiler *compiler);

/* Builds a list in order. Zero it first. */
typedef struct NodeList {
    Node *first;
    Node *last;
} NodeList;

void node_list_add(NodeList *list, Node *node);

/* lexer.c */
void lexer_open(Compiler *compiler, Text source);
TagToken lexer_next(Compiler *compiler);

/* literal.c: these read from the start of `rest`, and move it past what they read. */
Value lex_number(Compiler *compiler, Text *rest, bool may_be_float);
Value lex_string(Compiler *compiler, Text *rest);

/* parse_expression.c: items with commas between them make a tuple. */
typedef Node *ParseFunction(Compiler *compiler);

Node *parse_expression(Compiler *compiler);
Node *parse_unconditional(Compiler *compiler);
Node *parse_tuple_of(Compiler *compiler, ParseFunction *parse_item);

/* parse_operand.c */
Node *parse_operand(Compiler *compiler);
Node *parse_variable(Compiler *compiler);
Node *parse_filter(Compiler *compiler, Node *subject);

/* parse_statement.c */
Node *parse_template(Compiler *compiler);

/* resolve.c */
void resolve_template(Compiler *compiler);

#endif
