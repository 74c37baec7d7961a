/* numeral.h: numbers in text, as Python reads and writes them. */
#ifndef SNUG_TEXT_JINJA_NUMERAL_H
#define SNUG_TEXT_JINJA_NUMERAL_H

#include <stdint.h>

#include "base/text.h"

/* The length of the digits at the start of `text`, with single underscores between them. */
size_t numeral_digits_length(Text text, uint32_t base);

/* The length of an exponent such as "e-3" at the start of `text`. */
size_t numeral_exponent_length(Text text);

/* Takes a "0x", "0o" or "0b" that agrees with `base`, and returns the base to read in.
 * A `base` of 0 agrees with all of them, and is 10 without one. */
uint32_t numeral_take_base(Text *text, uint32_t base);

/* These read what the functions above have accepted, and are false where it is too large. */
bool numeral_read_integer(Text digits, uint32_t base, int64_t *integer);
bool numeral_read_float(Text numeral, double *real);

typedef struct FloatText {
    char text[40];
} FloatText;

/* Python's repr: the fewest digits that read back as the same number. */
FloatText numeral_float_text(double real);

#endif
