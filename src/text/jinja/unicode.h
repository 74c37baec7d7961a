/* unicode.h: characters as Python's str sees them. */
#ifndef SNUG_TEXT_JINJA_UNICODE_H
#define SNUG_TEXT_JINJA_UNICODE_H

#include "base/utf8.h"

/* These remove one character from a text that is not empty. */
uint32_t unicode_take_first(Text *text);
uint32_t unicode_take_last(Text *text);

Text unicode_skip_spaces(Text text);
Text unicode_drop_trailing_spaces(Text text);

bool unicode_is_space(uint32_t code);
bool unicode_is_line_break(uint32_t code);
bool unicode_is_letter(uint32_t code);
bool unicode_is_decimal(uint32_t code);
bool unicode_is_digit(uint32_t code);
bool unicode_is_numeric(uint32_t code);
bool unicode_is_alphanumeric(uint32_t code);
bool unicode_is_word(uint32_t code);
bool unicode_is_ascii(uint32_t code);
bool unicode_is_printable(uint32_t code);

/* Marks and punctuation that do not end a word, for the choice of a final sigma. */
bool unicode_is_case_ignorable(uint32_t code);

/* The value of an ASCII digit or letter in bases up to 36, and 36 for anything else. */
uint32_t unicode_digit_value(uint32_t code);

typedef enum LetterCase {
    CASE_NONE,
    CASE_LOWER,
    CASE_UPPER,
    CASE_TITLE,
} LetterCase;

LetterCase unicode_case_of(uint32_t code);

/* One character may become several, as a sharp s becomes SS. */
typedef struct CaseMapping {
    int32_t codes[3];
    size_t count;
} CaseMapping;

CaseMapping unicode_to_case(uint32_t code, LetterCase wanted);

#endif
