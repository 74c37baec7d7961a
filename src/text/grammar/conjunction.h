/* conjunction.h: the schemas that one value has to satisfy together.
 * "$ref", "allOf" and a chosen branch of "anyOf" each add one, so keywords beside them hold too. */
#ifndef SNUG_TEXT_GRAMMAR_CONJUNCTION_H
#define SNUG_TEXT_GRAMMAR_CONJUNCTION_H

#include "text/grammar/builder.h"

#define CONJUNCTS_MAX 16

typedef enum Types {
    TYPE_NULL = 1,
    TYPE_BOOLEAN = 2,
    TYPE_INTEGER = 4,
    TYPE_FRACTION = 8,
    TYPE_STRING = 16,
    TYPE_ARRAY = 32,
    TYPE_OBJECT = 64,
    TYPES_ALL = 127,
} Types;

/* One document being compiled. */
typedef struct Schema {
    Builder *builder;
    const json_t *root;
    bool strict;
    uint32_t depth;
    struct Compiled **compiled; /* A hash table, by conjunction. */
} Schema;

typedef struct Conjunction {
    const json_t *schemas[CONJUNCTS_MAX];
    uint32_t count;
    uint32_t types;
    uint32_t chosen; /* Two bits for each schema: its "anyOf" and its "oneOf" have a branch here. */
} Conjunction;

#define ANYTHING ((Conjunction){.types = TYPES_ALL})

/* Checks the schema's keywords. NULL adds nothing. */
void conjoin(Schema *schema, Conjunction *all, const json_t *added);

/* What the value of a property has to satisfy. A name with NULL data stands for any other. */
Conjunction conjunction_of_property(Schema *schema, const Conjunction *all, Text name);

/* The first schema with the keyword, or NULL. */
const json_t *conjunction_find(const Conjunction *all, const char *keyword);

/* The largest or the smallest that a keyword counts, or 0 and UNBOUNDED. */
uint32_t conjunction_min(const Conjunction *all, const char *keyword);
uint32_t conjunction_max(const Conjunction *all, const char *keyword);

/* The values that the first "const" or "enum" lists. */
bool conjunction_is_listed(const Conjunction *all);
size_t conjunction_value_count(const Conjunction *all);
const json_t *conjunction_value(const Conjunction *all, size_t index);

/* Whether the types, and every other "const" and "enum", allow one of those values. */
bool conjunction_lists(Schema *schema, const Conjunction *all, const json_t *value);

/* True only when no value satisfies both. */
bool conjunctions_exclude(Schema *schema, const Conjunction *a, const Conjunction *b);

/* These fail with the keyword and the path of `where`. The second only does in a strict schema. */
void schema_reject(Schema *schema, const json_t *where, const char *keyword, const char *problem);
void schema_cannot_enforce(Schema *schema, const json_t *where, const char *keyword,
                           const char *reason);

/* The one string that a value must be, or that its required property `name` must be. Comparing
 * tags is the quick way to tell the branches of a large union apart. */
typedef struct Tag {
    const json_t *name;
    const json_t *value; /* NULL without a tag. */
} Tag;

Tag conjunction_tag(Schema *schema, const Conjunction *all);
bool tags_exclude(Tag a, Tag b);

#endif
