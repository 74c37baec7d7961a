/* operator.h: Python's operators, and Jinja's attributes and subscripts. */
#ifndef SNUG_TEXT_JINJA_OPERATOR_H
#define SNUG_TEXT_JINJA_OPERATOR_H

#include "text/jinja/syntax.h"

/* arithmetic.c */
Value value_calculate(Render *render, Operator op, Value left, Value right);
Value value_with_sign(Render *render, Operator sign, Value value);

/* Rounds towards zero. */
int64_t integer_from_float(Render *render, double real);

/* compare.c */
bool value_equals(Render *render, Value left, Value right);
bool value_compare(Render *render, Operator op, Value left, Value right);

/* Python's `is`. */
bool value_is_same(Value left, Value right);

/* access.c: `object.name` looks for a method and then a key, and `object[key]` the other way. */
Value value_attribute(Render *render, Value object, Value name);
Value value_item(Render *render, Value object, Value key);

/* An attribute that is not a key. Absent when there is none. */
Value value_own_attribute(Render *render, Value object, Value name);

/* slice.c: each bound may be none. */
Value value_slice(Render *render, Value object, Value start, Value stop, Value step);

#endif
