#include "text/reply/take.h"

#include <ctype.h>

#include "base/scan.h"
#include "base/utf8.h"

#define JSON_DEPTH_MAX 128

static bool is_one_of(char c, const char *set) {
    return c != '\0' && strchr(set, c) != NULL;
}

static bool take_one_of(Text *rest, const char *set) {
    if (rest->length == 0 || !is_one_of(rest->data[0], set)) return false;

    text_take(rest, 1);
    return true;
}

void skip_blanks(Text *rest) {
    while (rest->length > 0 && is_blank(rest->data[0])) text_take(rest, 1);
}

bool take_literal(Text *rest, const char *literal) {
    skip_blanks(rest);
    if (!text_starts_with(*rest, text_of(literal))) return false;

    text_take(rest, strlen(literal));
    return true;
}

bool take_until(Text *rest, const char *closer, Text *before) {
    const char *found = memmem(rest->data, rest->length, closer, strlen(closer));
    if (!found) return false;

    *before = text_take(rest, (size_t)(found - rest->data));
    text_take(rest, strlen(closer));
    return true;
}

Text take_word(Text *rest) {
    skip_blanks(rest);

    size_t length = 0;
    while (length < rest->length && (uint8_t)rest->data[length] > ' ' &&
           !is_one_of(rest->data[length], "\"\\<>[]{}"))
        length++;
    return text_take(rest, length);
}

Text take_characters(Text *rest, size_t bytes_max) {
    size_t length = 0;

    while (length < rest->length) {
        size_t next = length + utf8_decode(text_after(*rest, length)).length;
        if (next > bytes_max) break;
        length = next;
    }
    return text_take(rest, length);
}

static bool take_digits(Text *rest) {
    size_t length = 0;
    while (length < rest->length && isdigit((uint8_t)rest->data[length])) length++;
    return text_take(rest, length).length > 0;
}

static bool take_number(Text *rest) {
    take_one_of(rest, "-");
    if (!take_one_of(rest, "0") && !take_digits(rest)) return false;
    if (take_one_of(rest, ".") && !take_digits(rest)) return false;
    if (!take_one_of(rest, "eE")) return true;

    take_one_of(rest, "+-");
    return take_digits(rest);
}

static bool take_escape(Text *rest) {
    if (!take_one_of(rest, "u")) return take_one_of(rest, "\"\\/bfnrt");

    for (int i = 0; i < 4; i++)
        if (!take_one_of(rest, "0123456789abcdefABCDEF")) return false;
    return true;
}

static bool take_string(Text *rest) {
    if (!take_literal(rest, "\"")) return false;

    while (rest->length > 0) {
        uint8_t c = (uint8_t)text_take(rest, 1).data[0];
        if (c == '"') return true;
        if (c < ' ' || (c == '\\' && !take_escape(rest))) return false;
    }
    return false;
}

static bool take_value(Text *rest, unsigned depth);

static bool take_items(Text *rest, bool has_keys, unsigned depth) {
    const char *closer = has_keys ? "}" : "]";
    if (depth > JSON_DEPTH_MAX) return false;
    if (take_literal(rest, closer)) return true;

    do {
        if (has_keys && !(take_string(rest) && take_literal(rest, ":"))) return false;
        if (!take_value(rest, depth)) return false;
    } while (take_literal(rest, ","));

    return take_literal(rest, closer);
}

static bool take_value(Text *rest, unsigned depth) {
    if (take_literal(rest, "{")) return take_items(rest, true, depth + 1);
    if (take_literal(rest, "[")) return take_items(rest, false, depth + 1);
    if (text_starts_with(*rest, text_of("\""))) return take_string(rest);

    return take_literal(rest, "true") || take_literal(rest, "false") ||
           take_literal(rest, "null") || take_number(rest);
}

bool take_json(Text *rest, Text *value) {
    skip_blanks(rest);
    const char *start = rest->data;
    if (!take_value(rest, 0)) return false;

    *value = (Text){start, (size_t)(rest->data - start)};
    return true;
}
