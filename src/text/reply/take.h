/* take.h: taking parts off the front of a text. After a failure, `rest` is of no further use
 * unless the function says otherwise. */
#ifndef SNUG_TEXT_REPLY_TAKE_H
#define SNUG_TEXT_REPLY_TAKE_H

#include "base/text.h"

static inline bool is_blank(char c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

void skip_blanks(Text *rest);

/* Skips blanks first. Takes nothing else when it fails. */
bool take_literal(Text *rest, const char *literal);

/* Gives what lies before `closer`, and takes both. */
bool take_until(Text *rest, const char *closer, Text *before);

/* Skips blanks, and takes what could be a tool's name. Empty where there is none. */
Text take_word(Text *rest);

/* Skips blanks, and takes one value of strict JSON. */
bool take_json(Text *rest, Text *value);

/* As many whole characters as `bytes_max` holds. */
Text take_characters(Text *rest, size_t bytes_max);

#endif
