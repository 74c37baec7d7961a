/* literal.c: numbers and strings as a template spells them. */
#include "base/buffer.h"
#include "base/scan.h"
#include "text/jinja/compiler.h"
#include "text/jinja/numeral.h"
#include "text/jinja/unicode.h"

/* The length of a fraction and an exponent, either of which may be missing. */
static size_t float_tail_length(Text text) {
    size_t length = 0;

    if (text_starts_with(text, text_of("."))) {
        size_t digits = numeral_digits_length(text_after(text, 1), 10);
        if (digits > 0) length = 1 + digits;
    }
    return length + numeral_exponent_length(text_after(text, length));
}

Value lex_number(Compiler *compiler, Text *rest, bool may_be_float) {
    uint32_t line = compiler->lexer.line;
    uint32_t base = numeral_take_base(rest, 0);
    size_t length = numeral_digits_length(*rest, base);
    if (length == 0) compiler_fail(compiler, line, "this number has no digits");

    size_t tail = may_be_float && base == 10 ? float_tail_length(text_after(*rest, length)) : 0;
    Text numeral = text_take(rest, length + tail);

    if (tail > 0) {
        double real;
        if (!numeral_read_float(numeral, &real))
            compiler_fail(compiler, line, "this number has too many digits");
        return float_value(real);
    }

    int64_t integer;
    if (!numeral_read_integer(numeral, base, &integer))
        compiler_fail(compiler, line, "integers over 64 bits are not supported");
    if (base == 10 && numeral.data[0] == '0' && integer != 0)
        compiler_fail(compiler, line, "an integer cannot start with 0");
    return int_value(integer);
}

static uint32_t take_code(Compiler *compiler, Text *rest, uint32_t base, size_t least,
                          size_t most) {
    uint32_t code = 0;
    size_t count = 0;

    for (; count < most && count < rest->length; count++) {
        uint32_t digit = unicode_digit_value((uint8_t)rest->data[count]);
        if (digit >= base) break;
        code = code * base + digit;
    }

    if (count < least || code > 0x10FFFF)
        compiler_fail(compiler, compiler->lexer.line, "a string has a malformed escape");
    if (code >= 0xD800 && code <= 0xDFFF)
        compiler_fail(compiler, compiler->lexer.line,
                      "surrogate escapes are not supported; write the character itself");

    text_take(rest, count);
    return code;
}

/* `rest` follows a backslash, and is not empty. */
static void take_escape(Compiler *compiler, Text *rest, Buffer *out) {
    static const char letters[] = "abfnrtv\\'\"";
    static const char meanings[] = "\a\b\f\n\r\t\v\\'\"";

    if (unicode_digit_value((uint8_t)rest->data[0]) < 8) {
        utf8_append(out, take_code(compiler, rest, 8, 1, 3));
        return;
    }

    uint32_t code = unicode_take_first(rest);
    const char *letter = code < 0x80 ? memchr(letters, (int)code, sizeof letters - 1) : NULL;
    size_t hex_digits = code == 'x' ? 2 : code == 'u' ? 4 : code == 'U' ? 8 : 0;

    if (letter) {
        buffer_add_char(out, meanings[letter - letters]);
    } else if (hex_digits > 0) {
        utf8_append(out, take_code(compiler, rest, 16, hex_digits, hex_digits));
    } else if (code == 'N') {
        compiler_fail(compiler, compiler->lexer.line,
                      "\\N escapes are not supported; write the character itself");
    } else if (code >= 0x80) {
        /* Jinja escapes such a character before it unescapes the string, and the two backslashes
         * then read as one. */
        buffer_format(out, code < 0x100 ? "\\x%02x" : code < 0x10000 ? "\\u%04x" : "\\U%08x", code);
    } else if (code != '\n') {
        buffer_format(out, "\\%c", (char)code);
    }
}

static void take_quoted(Compiler *compiler, Text *rest, Buffer *out) {
    uint32_t quote = unicode_take_first(rest);

    while (rest->length > 0) {
        uint32_t code = unicode_take_first(rest);
        if (code == quote) return;

        if (code == '\\' && rest->length > 0)
            take_escape(compiler, rest, out);
        else
            utf8_append(out, code);
    }
    compiler_fail(compiler, compiler->lexer.line, "this string has no closing quote");
}

Value lex_string(Compiler *compiler, Text *rest) {
    size_t mark = compiler->workspace->used;
    size_t capacity = 2 * rest->length + 1; /* No escape more than doubles. */
    Buffer out = buffer_over(compiler_scratch(compiler, capacity), capacity);

    /* Strings side by side are one string. */
    Text next = *rest;
    while (next.length > 0 && (next.data[0] == '"' || next.data[0] == '\'')) {
        take_quoted(compiler, &next, &out);
        *rest = next;
        next = unicode_skip_spaces(next);
    }

    Value string = compiler_keep_text(compiler, buffer_text(&out));
    compiler->workspace->used = mark;
    return string;
}
