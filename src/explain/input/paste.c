#include "explain/input/paste.h"

#include <ctype.h>

#include "base/utf8.h"

#define ESCAPE_BYTES_MAX 256

static uint32_t utf16_unit(Text text, size_t at, bool big_endian) {
    const uint8_t *bytes = (const uint8_t *)text.data + at;
    return (uint32_t)bytes[!big_endian] << 8 | bytes[big_endian];
}

static Text from_utf16(Reader *reader, Text text, bool big_endian) {
    size_t capacity = text.length / 2 * 3 + 1;
    char *storage = reader_take(reader, capacity, 1);
    if (!storage) return text_of("");
    Buffer out = buffer_over(storage, capacity);

    for (size_t at = 0; at + 2 <= text.length; at += 2) {
        uint32_t code = utf16_unit(text, at, big_endian);
        uint32_t next = at + 4 <= text.length ? utf16_unit(text, at + 2, big_endian) : 0;

        if ((code & 0xFC00) == 0xD800 && (next & 0xFC00) == 0xDC00) {
            code = 0x10000 + ((code & 0x3FF) << 10 | (next & 0x3FF));
            at += 2;
        } else if ((code & 0xF800) == 0xD800) {
            code = '?';
        }
        utf8_append(&out, code);
    }
    return buffer_text(&out);
}

/* PowerShell's `>` writes UTF-16. Without the mark, every other byte of ASCII is zero. */
static Text to_utf8(Reader *reader, Text text) {
    if (text.length < 4) return text;
    const char *c = text.data;

    if (memcmp(c, "\xFF\xFE", 2) == 0 || (c[0] && !c[1] && c[2] && !c[3]))
        return from_utf16(reader, text, false);
    if (memcmp(c, "\xFE\xFF", 2) == 0 || (!c[0] && c[1] && !c[2] && c[3]))
        return from_utf16(reader, text, true);
    return text;
}

/* "[1;36m": what is left of a colour code where the escape character was lost. */
static size_t colour_length(Text text) {
    if (text.length < 3 || text.data[0] != '[') return 0;

    size_t at = 1;
    while (at < text.length && (isdigit((unsigned char)text.data[at]) || text.data[at] == ';'))
        at++;
    return at > 1 && at < text.length && text.data[at] == 'm' ? at + 1 : 0;
}

/* A terminal's control sequence, or window title, that `text` starts with. */
static size_t escape_length(Text text) {
    static const char *const SPELLINGS[] = {"",        "^[",   "\\x1b", "\\033",
                                            "\\u001b", "#033", "␛",     UTF8_REPLACEMENT};
    if (!strchr("\x1B[^\\#\xE2\xEF", text.data[0])) return 0;
    text.length = min_size(text.length, ESCAPE_BYTES_MAX);

    if (text_starts_with(text, text_of("\x1B["))) {
        size_t at = 2;
        while (at < text.length && text.data[at] >= ' ' && text.data[at] <= '?') at++;
        return at + (at < text.length && text.data[at] >= '@');
    }
    if (text_starts_with(text, text_of("\x1B]"))) {
        size_t at = 2;
        while (at < text.length && (unsigned char)text.data[at] >= ' ') at++;
        return at + (text_starts_with(text_after(text, at), text_of("\x1B\\")) ? 2 : 0);
    }
    if (text_starts_with(text, text_of("\x1B(B"))) return 3;

    for (size_t i = 0; i < COUNT(SPELLINGS); i++) {
        Text escape = text_of(SPELLINGS[i]);
        if (!text_starts_with(text, escape)) continue;

        size_t colour = colour_length(text_after(text, escape.length));
        if (colour > 0) return escape.length + colour;
    }
    return 0;
}

/* What was typed, for a character that an editor put in its place. NULL keeps it. */
static const char *plain_form(uint32_t code, bool starts_word) {
    static const struct {
        uint32_t first, last;
        const char *plain;
    } FORMS[] = {
        {0x00, 0x08, ""},      {0x0B, 0x0D, "\n"},     {0x0E, 0x1F, ""},
        {0x7F, 0x9F, ""},      {0xA0, 0xA0, " "},      {0xAD, 0xAD, ""},
        {0x2000, 0x200A, " "}, {0x200B, 0x200F, ""},   {0x2010, 0x2012, "-"},
        {0x2018, 0x2019, "'"}, {0x201C, 0x201E, "\""}, {0x2028, 0x2029, "\n"},
        {0x202A, 0x202E, ""},  {0x202F, 0x202F, " "},  {0x2060, 0x2069, ""},
        {0x2212, 0x2212, "-"}, {0x2502, 0x2502, " "},  {0x3000, 0x3000, " "},
        {0xFEFF, 0xFEFF, ""},
    };
    if (code >= ' ' && code <= '~') return NULL;
    if (code == 0x2013 || code == 0x2014) return starts_word ? "--" : "-";

    for (size_t i = 0; i < COUNT(FORMS); i++)
        if (code >= FORMS[i].first && code <= FORMS[i].last) return FORMS[i].plain;
    return NULL;
}

Text paste_clean(Reader *reader, Text pasted) {
    Text rest = to_utf8(reader, pasted);
    char *storage = reader_take(reader, rest.length + 1, 1);
    if (!storage) return text_of("");
    Buffer out = buffer_over(storage, rest.length + 1);

    while (rest.length > 0) {
        size_t skipped = text_starts_with(rest, text_of("\r\n")) ? 1 : escape_length(rest);
        if (skipped > 0) {
            rest = text_after(rest, skipped);
            continue;
        }

        Utf8Char next = utf8_decode(rest);
        bool starts_word = out.length == 0 || isspace((unsigned char)out.data[out.length - 1]);
        const char *plain = next.status == UTF8_VALID ? plain_form(next.code, starts_word)
                            : rest.data[0] == '\xA0'  ? " "
                                                      : "?";

        buffer_add(&out, plain ? text_of(plain) : (Text){rest.data, next.length});
        rest = text_after(rest, next.length);
    }
    return buffer_text(&out);
}
