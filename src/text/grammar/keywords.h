/* keywords.h: which keywords of JSON Schema are enforced, and what each may hold. */
#ifndef SNUG_TEXT_GRAMMAR_KEYWORDS_H
#define SNUG_TEXT_GRAMMAR_KEYWORDS_H

#include "text/grammar/conjunction.h"

/* Refuses malformed keywords, and those that are not enforced. Returns whether the object says
 * anything beyond "type", "$ref" and "allOf". */
bool keywords_check(Schema *schema, const json_t *object);

/* The Types that "type" allows. */
uint32_t keywords_types(Schema *schema, const json_t *object);

/* Whether every value satisfies it, as with `true` and `{}`. */
static inline bool is_open_schema(const json_t *value) {
    return json_is_true(value) || (json_is_object(value) && json_object_size(value) == 0);
}

#endif
