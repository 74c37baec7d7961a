/* schema.h: from a JSON Schema to nodes. */
#ifndef SNUG_TEXT_GRAMMAR_SCHEMA_H
#define SNUG_TEXT_GRAMMAR_SCHEMA_H

#include "text/grammar/conjunction.h"

/* The node for the values of `types` that satisfy `root`, which may be NULL. It fails if there are
 * none. Unless `strict`, keywords that cannot be enforced are passed over. */
uint32_t schema_compile(Builder *builder, const json_t *root, uint32_t types, bool strict);

#endif
