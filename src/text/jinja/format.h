/* format.h: Python's two ways to format a string. */
#ifndef SNUG_TEXT_JINJA_FORMAT_H
#define SNUG_TEXT_JINJA_FORMAT_H

#include "text/jinja/builtin.h"

/* The parts of a specification such as "*>+#10,.2f". Zero stands for a part left out. */
typedef struct FormatSpec {
    Text fill;
    char align;
    char sign;
    char grouping;
    char type;
    bool alternate;
    bool has_precision;
    size_t width;
    size_t precision;
} FormatSpec;

/* format_field.c */
void output_field(Render *render, Value value, const FormatSpec *spec);

/* For parsers: takes the first byte if it is one of `choices`, and returns it or zero. */
char format_take(Text *rest, const char *choices);
size_t format_take_number(Render *render, Text *rest);

/* format_percent.c: `format % operand`. */
Value format_percent(Render *render, Value format, Value operand);

/* format_braces.c: `format.format(...)`. */
Value format_braces(Render *render, Value format, Arguments arguments);

#endif
