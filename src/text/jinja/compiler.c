#include "text/jinja/compiler.h"

#include <stdarg.h>
#include <stdio.h>

#define NESTING_MAX 128

void compiler_fail(Compiler *compiler, uint32_t line, const char *format, ...) {
    char cause[sizeof compiler->err->message];

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);

    error_set(compiler->err, ERROR_FAILED, "line %u: %s", line, cause);
    longjmp(compiler->escape, 1);
}

void compiler_unexpected(Compiler *compiler, const char *wanted) {
    const TagToken *token = &compiler->token;

    if (token->kind == TAG_END_OF_TEMPLATE)
        compiler_fail(compiler, token->line, "expected %s, but the template ends", wanted);
    compiler_fail(compiler, token->line, "expected %s, not '%.*s'", wanted, QUOTED(token->text));
}

static void *take_from(Compiler *compiler, Arena *arena, size_t bytes) {
    void *memory = arena_try_take(arena, bytes, 1);
    if (memory) return memory;

    error_set(compiler->err, ERROR_NO_ROOM, "the template is too large for the %s set aside",
              size_text(arena->size).text);
    longjmp(compiler->escape, 1);
}

void *compiler_scratch(Compiler *compiler, size_t bytes) {
    return take_from(compiler, compiler->workspace, bytes);
}

Value compiler_keep_text(Compiler *compiler, Text text) {
    char *copy = take_from(compiler, compiler->storage, text.length);
    memcpy(copy, text.data, text.length);
    return string_value((Text){copy, text.length});
}

uint32_t compiler_symbol(Compiler *compiler, Text name) {
    JinjaTemplate *template = compiler->template;
    for (const Symbol *known = template->symbols; known; known = known->next)
        if (text_equals(known->name, name)) return known->number;

    if (template->symbol_count == COMPILER_SYMBOLS_MAX)
        compiler_fail(compiler, compiler->token.line, "the template has over %d variables",
                      COMPILER_SYMBOLS_MAX);

    Symbol *symbol = take_from(compiler, compiler->storage, sizeof *symbol);
    symbol->name = value_text(compiler_keep_text(compiler, name));
    symbol->number = template->symbol_count++;
    symbol->next = template->symbols;
    template->symbols = symbol;
    return symbol->number;
}

Node *compiler_node(Compiler *compiler, NodeKind kind) {
    Node *node = take_from(compiler, compiler->storage, sizeof *node);
    *node = (Node){.kind = kind, .line = compiler->token.line};
    return node;
}

void compiler_descend(Compiler *compiler) {
    if (++compiler->depth > NESTING_MAX)
        compiler_fail(compiler, compiler->token.line, "the template is nested too deeply");
}

void compiler_ascend(Compiler *compiler) {
    compiler->depth--;
}

bool tag_token_is(const TagToken *token, const char *spelling) {
    return (token->kind == TAG_NAME || token->kind == TAG_PUNCTUATION) &&
           text_is(token->text, spelling);
}

bool compiler_at(const Compiler *compiler, const char *spelling) {
    return tag_token_is(&compiler->token, spelling);
}

bool compiler_accept(Compiler *compiler, const char *spelling) {
    if (!compiler_at(compiler, spelling)) return false;

    compiler_advance(compiler);
    return true;
}

void compiler_expect(Compiler *compiler, const char *spelling) {
    if (compiler_accept(compiler, spelling)) return;

    char quoted[32];
    snprintf(quoted, sizeof quoted, "'%s'", spelling);
    compiler_unexpected(compiler, quoted);
}

Text compiler_expect_name(Compiler *compiler) {
    if (compiler->token.kind != TAG_NAME) compiler_unexpected(compiler, "a name");
    return compiler_advance(compiler).text;
}

TagToken compiler_advance(Compiler *compiler) {
    TagToken passed = compiler->token;
    compiler->token = compiler->next_token;
    compiler->next_token = lexer_next(compiler);
    return passed;
}

void node_list_add(NodeList *list, Node *node) {
    if (list->last)
        list->last->next = node;
    else
        list->first = node;
    list->last = node;
}

static bool compile(Compiler *compiler, Text source) {
    static const char *const built_in_symbols[] = {
        [SYMBOL_CALLER] = "caller",
        [SYMBOL_VARARGS] = "varargs",
        [SYMBOL_KWARGS] = "kwargs",
        [SYMBOL_LOOP] = "loop",
    };

    if (setjmp(compiler->escape) != 0) return false;

    compiler->template = take_from(compiler, compiler->storage, sizeof(JinjaTemplate));
    *compiler->template = (JinjaTemplate){0};
    for (size_t i = 0; i < COUNT(built_in_symbols); i++)
        compiler_symbol(compiler, text_of(built_in_symbols[i]));

    lexer_open(compiler, source);
    compiler->token = lexer_next(compiler);
    compiler->next_token = lexer_next(compiler);

    compiler->template->body = parse_template(compiler);
    resolve_template(compiler);
    return true;
}

const JinjaTemplate *jinja_compile(Text source, Arena *storage, Arena *workspace, Error *err) {
    size_t mark = workspace->used;
    Compiler compiler = {.storage = storage, .workspace = workspace, .err = err};

    bool done = compile(&compiler, source);
    workspace->used = mark;
    return done ? compiler.template : NULL;
}
