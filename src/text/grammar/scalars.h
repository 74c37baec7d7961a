/* scalars.h: the nodes for strings, numbers and listed values. */
#ifndef SNUG_TEXT_GRAMMAR_SCALARS_H
#define SNUG_TEXT_GRAMMAR_SCALARS_H

#include "text/grammar/conjunction.h"

/* These give an empty KIND_ANY_OF where no value is left. */
Node string_node(Schema *schema, const Conjunction *all);
Node number_node(Schema *schema, const Conjunction *all);
Node listed_node(Schema *schema, const Conjunction *all);

/* Null and the booleans, as far as `types` has them. */
Node words_node(Builder *builder, uint32_t types);

#endif
