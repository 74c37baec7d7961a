#include "text/grammar/keywords.h"

#include <math.h>

#include "text/grammar/pointer.h"

typedef enum Holds {
    HOLDS_ANYTHING,
    HOLDS_SCHEMA,
    HOLDS_SCHEMAS,
    HOLDS_ITEMS,
    HOLDS_ARRAY,
    HOLDS_NAMES,
    HOLDS_OBJECT,
    HOLDS_STRING,
    HOLDS_COUNT,
    HOLDS_NUMBER,
    HOLDS_BOUND,
    NOT_ENFORCED,
} Holds;

/* Any other keyword is an annotation. */
static const struct {
    const char *name;
    Holds holds;
} keywords[] = {
    {"$ref", HOLDS_STRING},
    {"allOf", HOLDS_SCHEMAS},
    {"anyOf", HOLDS_SCHEMAS},
    {"oneOf", HOLDS_SCHEMAS},
    {"const", HOLDS_ANYTHING},
    {"enum", HOLDS_ARRAY},
    {"properties", HOLDS_OBJECT},
    {"required", HOLDS_NAMES},
    {"additionalProperties", HOLDS_SCHEMA},
    {"propertyNames", HOLDS_SCHEMA},
    {"items", HOLDS_ITEMS},
    {"prefixItems", HOLDS_SCHEMAS},
    {"additionalItems", HOLDS_SCHEMA},
    {"minItems", HOLDS_COUNT},
    {"maxItems", HOLDS_COUNT},
    {"minLength", HOLDS_COUNT},
    {"maxLength", HOLDS_COUNT},
    {"pattern", HOLDS_STRING},
    {"format", HOLDS_STRING},
    {"minimum", HOLDS_NUMBER},
    {"maximum", HOLDS_NUMBER},
    {"exclusiveMinimum", HOLDS_BOUND},
    {"exclusiveMaximum", HOLDS_BOUND},
    {"multipleOf", HOLDS_NUMBER},

    {"not", NOT_ENFORCED},
    {"if", NOT_ENFORCED},
    {"uniqueItems", NOT_ENFORCED},
    {"contains", NOT_ENFORCED},
    {"unevaluatedItems", NOT_ENFORCED},
    {"patternProperties", NOT_ENFORCED},
    {"minProperties", NOT_ENFORCED},
    {"maxProperties", NOT_ENFORCED},
    {"dependencies", NOT_ENFORCED},
    {"dependentRequired", NOT_ENFORCED},
    {"dependentSchemas", NOT_ENFORCED},
    {"unevaluatedProperties", NOT_ENFORCED},
    {"$dynamicRef", NOT_ENFORCED},
    {"$recursiveRef", NOT_ENFORCED},
};

static bool is_schema(const json_t *value) {
    return json_is_object(value) || json_is_boolean(value);
}

static bool is_name(const json_t *value) {
    return json_is_string(value);
}

static bool is_array_of(const json_t *value, bool (*is_item)(const json_t *)) {
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!is_item(json_array_get(value, i))) return false;
    return json_is_array(value);
}

static bool is_count(const json_t *value) {
    double number = json_number_value(value);
    return json_is_number(value) && number >= 0 && number == floor(number);
}

/* NULL when the value is of the right kind. */
static const char *problem_with(const json_t *value, Holds holds) {
    switch (holds) {
    case HOLDS_SCHEMA: return is_schema(value) ? NULL : "must be a schema";
    case HOLDS_SCHEMAS: return is_array_of(value, is_schema) ? NULL : "must be an array of schemas";
    case HOLDS_ITEMS:
        return is_array_of(value, is_schema) ? NULL : problem_with(value, HOLDS_SCHEMA);
    case HOLDS_ARRAY: return json_is_array(value) ? NULL : "must be an array";
    case HOLDS_NAMES: return is_array_of(value, is_name) ? NULL : "must be an array of strings";
    case HOLDS_OBJECT: return json_is_object(value) ? NULL : "must be an object";
    case HOLDS_STRING: return json_is_string(value) ? NULL : "must be a string";
    case HOLDS_COUNT: return is_count(value) ? NULL : "must be a whole number, 0 or more";
    case HOLDS_NUMBER: return json_is_number(value) ? NULL : "must be a number";
    case HOLDS_BOUND: return json_is_boolean(value) ? NULL : problem_with(value, HOLDS_NUMBER);
    case HOLDS_ANYTHING:
    case NOT_ENFORCED: break;
    }
    return NULL;
}

/* Generators write these where they mean nothing, or with "not", no value at all. */
static bool is_trivial(Text name, const json_t *value) {
    return (text_is(name, "uniqueItems") && json_is_false(value)) ||
           (text_is(name, "minProperties") && is_count(value) && json_number_value(value) == 0) ||
           (text_is(name, "not") && is_open_schema(value));
}

bool keywords_check(Schema *schema, const json_t *object) {
    bool says_more = false;

    for (void *at = first_member(object); at; at = next_member(object, at)) {
        Text name = member_name(at);
        const json_t *value = json_object_iter_value(at);

        size_t i = 0;
        while (i < COUNT(keywords) && !text_is(name, keywords[i].name)) i++;
        if (!builder_spend(schema->builder, i)) break;
        if (i == COUNT(keywords) || is_trivial(name, value)) continue;
        if (json_is_null(value) && keywords[i].holds != HOLDS_ANYTHING) continue;

        /* Each reference to a schema checks its lists again. */
        if (keywords[i].holds != HOLDS_ARRAY)
            builder_spend(schema->builder, json_array_size(value));

        const char *problem = problem_with(value, keywords[i].holds);
        if (problem) schema_reject(schema, object, keywords[i].name, problem);

        if (keywords[i].holds == NOT_ENFORCED)
            schema_cannot_enforce(schema, object, keywords[i].name, NULL);
        else if (!text_is(name, "$ref") && !text_is(name, "allOf"))
            says_more = true;
    }
    return says_more;
}

static uint32_t types_named(Schema *schema, const json_t *object, const json_t *name) {
    static const struct {
        const char *name;
        uint32_t types;
    } named[] = {
        {"null", TYPE_NULL},       {"boolean", TYPE_BOOLEAN},
        {"integer", TYPE_INTEGER}, {"number", TYPE_INTEGER | TYPE_FRACTION},
        {"string", TYPE_STRING},   {"array", TYPE_ARRAY},
        {"object", TYPE_OBJECT},
    };
    for (size_t i = 0; i < COUNT(named); i++)
        if (text_is(json_text(name), named[i].name)) return named[i].types;

    schema_reject(schema, object, "type",
                  "must be null, boolean, integer, number, string, array or object");
    return 0;
}

uint32_t keywords_types(Schema *schema, const json_t *object) {
    const json_t *type = json_member(object, "type");
    if (!json_is_array(type)) return type ? types_named(schema, object, type) : TYPES_ALL;

    uint32_t types = 0;
    for (size_t i = 0; i < json_array_size(type) && builder_spend(schema->builder, 1); i++)
        types |= types_named(schema, object, json_array_get(type, i));
    return types;
}
