/* lexer.c: cuts a template into text and tags, with trim_blocks and lstrip_blocks on. */
#include "text/jinja/compiler.h"
#include "text/jinja/unicode.h"

static bool take_prefix(Text *text, const char *prefix) {
    if (!text_starts_with(*text, text_of(prefix))) return false;

    *text = text_after(*text, strlen(prefix));
    return true;
}

static Text text_before(Text text, Text tail) {
    return (Text){text.data, text.length - tail.length};
}

static void move_to(Lexer *lexer, Text rest) {
    for (const char *c = lexer->rest.data; c < rest.data; c++) lexer->line += *c == '\n';
    lexer->rest = rest;
}

/* Every kind of line ending becomes a line feed, and the last one is dropped. */
static Text normalize_newlines(Compiler *compiler, Text source) {
    char *copy = compiler_scratch(compiler, source.length + 1);
    size_t length = 0;

    for (size_t i = 0; i < source.length; i++) {
        if (source.data[i] == '\r')
            copy[length++] = '\n';
        else if (source.data[i] != '\n' || i == 0 || source.data[i - 1] != '\r')
            copy[length++] = source.data[i];
    }

    if (length > 0 && copy[length - 1] == '\n') length--;
    return (Text){copy, length};
}

void lexer_open(Compiler *compiler, Text source) {
    source = normalize_newlines(compiler, source);
    compiler->lexer = (Lexer){.source = source, .rest = source, .line = 1, .closer = TAG_TEXT};

    uint32_t line = 1;
    while (source.length > 0) {
        Utf8Char next = utf8_decode(source);
        if (next.status != UTF8_VALID)
            compiler_fail(compiler, line, "this is not UTF-8; save the template as UTF-8");

        line += next.code == '\n';
        source = text_after(source, next.length);
    }
}

/* Takes `closer`, with the sign before it and the white space that the sign swallows. */
static bool take_closer(Text *rest, const char *closer) {
    Text after = *rest;
    bool is_print = closer[0] == '}';
    bool strips = take_prefix(&after, "-");
    bool keeps = !strips && !is_print && take_prefix(&after, "+");
    if (!take_prefix(&after, closer)) return false;

    if (strips)
        after = unicode_skip_spaces(after);
    else if (!keeps && !is_print)
        take_prefix(&after, "\n");

    *rest = after;
    return true;
}

static Text after_opener(Text tag) {
    Text inside = text_after(tag, 2);
    if (!take_prefix(&inside, "-")) take_prefix(&inside, "+");
    return inside;
}

/* Takes a block tag's opener and its first word, if that is `word`. */
static bool take_block_word(Text *rest, const char *word) {
    if (!text_starts_with(*rest, text_of("{%"))) return false;

    Text inside = unicode_skip_spaces(after_opener(*rest));
    if (!take_prefix(&inside, word)) return false;

    *rest = unicode_skip_spaces(inside);
    return true;
}

static bool take_raw_tag(Text *rest) {
    Text after = *rest;
    if (!take_block_word(&after, "raw")) return false;

    /* Alone among block tags, this one keeps the newline after it. */
    if (take_prefix(&after, "-%}"))
        after = unicode_skip_spaces(after);
    else if (!take_prefix(&after, "%}"))
        return false;

    *rest = after;
    return true;
}

/* Where the next tag starts. Empty when there is none. */
static Text find_tag(Text rest) {
    for (; rest.length >= 2; rest = text_after(rest, 1)) {
        char second = rest.data[1];
        if (rest.data[0] == '{' && (second == '{' || second == '%' || second == '#')) return rest;
    }
    return text_after(rest, rest.length);
}

static Text without_indentation(const Lexer *lexer, Text text) {
    Text kept = text;
    for (Text rest = text; rest.length > 0; kept = rest) {
        uint32_t code = unicode_take_last(&rest);
        if (code == '\n') return kept;
        if (!unicode_is_space(code)) return text;
    }

    bool starts_line = text.data == lexer->source.data || text.data[-1] == '\n';
    return starts_line ? kept : text;
}

/* The text up to `tag`, less the white space that the tag strips. */
static TagToken lex_text(Lexer *lexer, Text tag) {
    Text text = text_before(lexer->rest, tag);

    if (tag.length > 0) {
        Text inside = text_after(tag, 2);
        if (take_prefix(&inside, "-"))
            text = unicode_drop_trailing_spaces(text);
        else if (tag.data[1] != '{' && !take_prefix(&inside, "+"))
            text = without_indentation(lexer, text);
    }

    TagToken token = {.kind = TAG_TEXT, .line = lexer->line, .text = text};
    move_to(lexer, tag);
    return token;
}

static TagToken lex_raw_text(Compiler *compiler) {
    Lexer *lexer = &compiler->lexer;

    for (Text tag = find_tag(lexer->rest); tag.length > 0; tag = find_tag(text_after(tag, 1))) {
        Text after = tag;
        if (!take_block_word(&after, "endraw") || !take_closer(&after, "%}")) continue;

        TagToken token = lex_text(lexer, tag);
        move_to(lexer, after);
        return token;
    }
    compiler_fail(compiler, lexer->line, "'raw' has no 'endraw'");
}

static void skip_comment(Compiler *compiler) {
    Lexer *lexer = &compiler->lexer;

    for (Text rest = after_opener(lexer->rest); rest.length > 0; rest = text_after(rest, 1)) {
        if (!take_closer(&rest, "#}")) continue;

        move_to(lexer, rest);
        return;
    }
    compiler_fail(compiler, lexer->line, "this comment has no end");
}

static TagToken lex_outside_tag(Compiler *compiler) {
    Lexer *lexer = &compiler->lexer;
    while (text_starts_with(lexer->rest, text_of("{#"))) skip_comment(compiler);

    Text tag = find_tag(lexer->rest);
    if (tag.length < lexer->rest.length) return lex_text(lexer, tag);
    if (tag.length == 0) return (TagToken){.kind = TAG_END_OF_TEMPLATE, .line = lexer->line};

    if (take_raw_tag(&tag)) {
        move_to(lexer, tag);
        return lex_raw_text(compiler);
    }

    bool is_print = tag.data[1] == '{';
    lexer->closer = is_print ? TAG_PRINT_CLOSE : TAG_BLOCK_CLOSE;
    move_to(lexer, after_opener(tag));
    return (TagToken){
        .kind = is_print ? TAG_PRINT_OPEN : TAG_BLOCK_OPEN,
        .line = lexer->line,
        .text = {tag.data, 2},
    };
}

static bool take_name(Text *rest) {
    size_t length = rest->length;
    for (Text after = *rest; after.length > 0 && unicode_is_word(unicode_take_first(&after));)
        *rest = after;
    return rest->length < length;
}

static bool take_punctuation(Lexer *lexer, Text *rest) {
    static const char *const pairs[] = {"**", "//", "==", "!=", "<=", ">="};
    for (size_t i = 0; i < COUNT(pairs); i++)
        if (take_prefix(rest, pairs[i])) return true;

    char first = rest->data[0];
    if (first == '\0' || !strchr("+-*/%~<>=.:|,()[]{}", first)) return false;

    if (strchr("([{", first)) lexer->open_brackets++;
    if (strchr(")]}", first) && lexer->open_brackets > 0) lexer->open_brackets--;
    *rest = text_after(*rest, 1);
    return true;
}

/* Reads a name, a literal or punctuation. */
static void take_word(Compiler *compiler, Text *rest, TagToken *token) {
    char first = rest->data[0];

    if (first >= '0' && first <= '9') {
        token->kind = TAG_LITERAL;
        token->value = lex_number(compiler, rest, rest->data[-1] != '.');
    } else if (first == '"' || first == '\'') {
        token->kind = TAG_LITERAL;
        token->value = lex_string(compiler, rest);
    } else if (take_name(rest)) {
        token->kind = TAG_NAME;
    } else if (take_punctuation(&compiler->lexer, rest)) {
        token->kind = TAG_PUNCTUATION;
    } else {
        compiler_fail(compiler, token->line, "unexpected character '%.*s'",
                      (int)utf8_decode(*rest).length, rest->data);
    }
}

static TagToken lex_inside_tag(Compiler *compiler) {
    Lexer *lexer = &compiler->lexer;
    move_to(lexer, unicode_skip_spaces(lexer->rest));

    TagToken token = {.kind = TAG_END_OF_TEMPLATE, .line = lexer->line};
    Text rest = lexer->rest;
    if (rest.length == 0) return token;

    const char *closer = lexer->closer == TAG_PRINT_CLOSE ? "}}" : "%}";
    if (lexer->open_brackets == 0 && take_closer(&rest, closer)) {
        token.kind = lexer->closer;
        token.text = text_of(closer);
        lexer->closer = TAG_TEXT;
    } else {
        take_word(compiler, &rest, &token);
        token.text = text_before(lexer->rest, rest);
    }

    move_to(lexer, rest);
    return token;
}

TagToken lexer_next(Compiler *compiler) {
    return compiler->lexer.closer == TAG_TEXT ? lex_outside_tag(compiler)
                                              : lex_inside_tag(compiler);
}
