/* strings.h: work on strings that operators, filters and methods share.
 * Strings are UTF-8, and every index counts characters. */
#ifndef SNUG_TEXT_JINJA_STRINGS_H
#define SNUG_TEXT_JINJA_STRINGS_H

#include "text/jinja/unicode.h"
#include "text/jinja/value.h"

#define NOT_FOUND SIZE_MAX

typedef enum Side {
    SIDE_LEFT = 1,
    SIDE_RIGHT = 2,
    SIDE_BOTH = SIDE_LEFT | SIDE_RIGHT,
} Side;

/* A view of `part`, which lies inside `string`. */
static inline Value string_part(Value string, Text part) {
    string.bytes = part.data;
    string.length = (uint32_t)part.length;
    return string;
}

/* Takes time in step with `right` alone when `left` came from the last concatenation. */
Value string_concatenate(Render *render, Value left, Value right);

/* Where a character starts, or the nearer end. A negative index counts from the end. */
size_t string_offset(Render *render, Text text, int64_t index);

/* The byte offset of the occurrence nearest to `side`. */
size_t string_search(Render *render, Text text, Text needle, Side side);

/* `characters` may be absent or none, for white space. */
Value string_strip(Render *render, Value string, Value characters, Side side);

/* A negative `limit` is none. */
Value string_replace(Render *render, Text text, Text old, Text new, int64_t limit);

/* Takes a line from `rest`, which is not empty. */
Text string_take_line(Render *render, Text *rest, bool keep_end);

/* Padding goes on `side`. */
Value string_pad(Render *render, Value string, int64_t width, Text fill, Side side);

/* HTML-escapes anything that is not yet a safe string. */
Value string_escape(Render *render, Value value);

/* Refuses a safe string, for operations that would have to escape their other arguments. */
void string_expect_plain(Render *render, Value string, const char *operation);

/* case.c */
typedef enum CaseStyle {
    STYLE_LOWER,
    STYLE_UPPER,
    STYLE_CAPITALIZE,
    STYLE_TITLE,
    STYLE_SWAP,
} CaseStyle;

void output_in_case(Render *render, Text text, CaseStyle style);
Value string_in_case(Render *render, Value string, CaseStyle style);

/* Whether there is a cased character, and all of them suit the style: lower, upper or title. */
bool string_is_in_case(Render *render, Text text, CaseStyle style);

#endif
