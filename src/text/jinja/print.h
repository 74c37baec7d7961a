/* print.h: values as text. */
#ifndef SNUG_TEXT_JINJA_PRINT_H
#define SNUG_TEXT_JINJA_PRINT_H

#include "text/jinja/value.h"

/* What one call of snprintf costs. */
#define STEPS_PER_NUMBER 32

/* print.c: Python's str() and repr(). */
void output_value(Render *render, Value value);
Value value_to_string(Render *render, Value value);
Value value_to_repr(Render *render, Value value);

/* tojson.c: the arguments of Python's json.dumps. */
typedef struct JsonStyle {
    bool ascii_only;
    bool sort_keys;
    bool indents;
    Text indentation;
    Text item_separator;
    Text key_separator;
} JsonStyle;

Value value_to_json(Render *render, Value value, const JsonStyle *style);

#endif
