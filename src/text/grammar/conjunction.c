#include "text/grammar/conjunction.h"

#include <math.h>

#include "text/grammar/keywords.h"
#include "text/grammar/pointer.h"

#define REFERENCE_HOPS_MAX 32
#define PATH_BYTES_MAX 400

void schema_reject(Schema *schema, const json_t *where, const char *keyword, const char *problem) {
    if (schema->builder->failed) return;

    char storage[PATH_BYTES_MAX];
    Buffer path = buffer_over(storage, sizeof storage);
    pointer_write(&path, schema->root, where);
    builder_fail(schema->builder, "\"%s\" at %s %s", keyword, path.data, problem);
}

void schema_cannot_enforce(Schema *schema, const json_t *where, const char *keyword,
                           const char *reason) {
    if (!schema->strict) return;

    char problem[256];
    snprintf(problem, sizeof problem, "cannot be enforced%s%s; remove it, and check it afterwards",
             reason ? ", as " : "", reason ? reason : "");
    schema_reject(schema, where, keyword, problem);
}

static void add(Schema *schema, Conjunction *all, const json_t *added) {
    for (uint32_t i = 0; i < all->count; i++)
        if (all->schemas[i] == added) return;

    if (all->count == CONJUNCTS_MAX)
        schema_reject(schema, added, "allOf", "joins too many schemas; merge some by hand");
    else
        all->schemas[all->count++] = added;
}

static void conjoin_after(Schema *schema, Conjunction *all, const json_t *added, uint32_t hops) {
    if (json_is_false(added) || is_open_schema(json_member(added, "not"))) all->types = 0;
    if (!json_is_object(added) || !builder_spend(schema->builder, CONJUNCTS_MAX)) return;

    if (hops == REFERENCE_HOPS_MAX) {
        schema_reject(schema, added, "$ref", "leads round in a circle; point it at a schema");
        return;
    }

    all->types &= keywords_types(schema, added);
    if (keywords_check(schema, added)) add(schema, all, added);

    const json_t *reference = json_member(added, "$ref");
    const json_t *target = reference ? pointer_resolve(schema->root, json_text(reference)) : NULL;
    if (reference && !json_is_object(target) && !json_is_boolean(target))
        schema_cannot_enforce(schema, added, "$ref", "it points to no schema in this document");
    conjoin_after(schema, all, target, hops + 1);

    const json_t *parts = json_member(added, "allOf");
    for (size_t i = 0; i < json_array_size(parts) && builder_spend(schema->builder, 1); i++)
        conjoin_after(schema, all, json_array_get(parts, i), hops + 1);
}

void conjoin(Schema *schema, Conjunction *all, const json_t *added) {
    conjoin_after(schema, all, added, 0);
}

Conjunction conjunction_of_property(Schema *schema, const Conjunction *all, Text name) {
    Conjunction value = ANYTHING;

    for (uint32_t i = 0; i < all->count; i++) {
        const json_t *object = all->schemas[i];
        const json_t *own =
            json_object_getn(json_member(object, "properties"), name.data, name.length);

        if (own && !json_is_object(own) && !json_is_boolean(own))
            schema_reject(schema, object, "properties", "must hold a schema for each name");

        /* Where patterns were passed over, there is no telling which names they govern. */
        if (own || !json_member(object, "patternProperties"))
            conjoin(schema, &value, own ? own : json_member(object, "additionalProperties"));
    }
    return value;
}

const json_t *conjunction_find(const Conjunction *all, const char *keyword) {
    for (uint32_t i = 0; i < all->count; i++)
        if (json_member(all->schemas[i], keyword)) return all->schemas[i];
    return NULL;
}

static uint32_t count_in(const json_t *object, const char *keyword, uint32_t absent) {
    const json_t *count = json_member(object, keyword);
    return count ? (uint32_t)fmin(fmax(json_number_value(count), 0), UNBOUNDED) : absent;
}

uint32_t conjunction_min(const Conjunction *all, const char *keyword) {
    uint32_t min = 0;
    for (uint32_t i = 0; i < all->count; i++)
        min = max_u32(min, count_in(all->schemas[i], keyword, 0));
    return min;
}

uint32_t conjunction_max(const Conjunction *all, const char *keyword) {
    uint32_t max = UNBOUNDED;
    for (uint32_t i = 0; i < all->count; i++)
        max = min_u32(max, count_in(all->schemas[i], keyword, UNBOUNDED));
    return max;
}

/* The schema that the values come from. */
static const json_t *lister(const Conjunction *all) {
    for (uint32_t i = 0; i < all->count; i++)
        if (json_object_get(all->schemas[i], "const")) return all->schemas[i];
    return conjunction_find(all, "enum");
}

bool conjunction_is_listed(const Conjunction *all) {
    return lister(all) != NULL;
}

size_t conjunction_value_count(const Conjunction *all) {
    const json_t *object = lister(all);
    return json_object_get(object, "const") ? 1 : json_array_size(json_member(object, "enum"));
}

const json_t *conjunction_value(const Conjunction *all, size_t index) {
    const json_t *object = lister(all);
    const json_t *only = json_object_get(object, "const");
    return only ? only : json_array_get(json_member(object, "enum"), index);
}

static uint32_t type_of(const json_t *value) {
    if (json_is_number(value))
        return json_number_value(value) == floor(json_number_value(value)) ? TYPE_INTEGER
                                                                           : TYPE_FRACTION;
    if (json_is_string(value)) return TYPE_STRING;
    if (json_is_array(value)) return TYPE_ARRAY;
    if (json_is_object(value)) return TYPE_OBJECT;
    return json_is_null(value) ? TYPE_NULL : TYPE_BOOLEAN;
}

/* 1 and 1.0 are the same value. */
static bool same_value(const json_t *a, const json_t *b) {
    if (json_is_number(a) && json_is_number(b) && json_typeof(a) != json_typeof(b))
        return json_number_value(a) == json_number_value(b);
    return json_equal(a, b);
}

static bool has_value(Schema *schema, const json_t *values, const json_t *value) {
    for (size_t i = 0; i < json_array_size(values) && builder_spend(schema->builder, 1); i++)
        if (same_value(json_array_get(values, i), value)) return true;
    return false;
}

static bool lists_beside(Schema *schema, const Conjunction *all, const json_t *value,
                         const json_t *known) {
    for (uint32_t i = 0; i < all->count; i++) {
        const json_t *only = json_object_get(all->schemas[i], "const");
        const json_t *values = json_member(all->schemas[i], "enum");

        if (only && !same_value(only, value)) return false;
        if (values && (only || all->schemas[i] != known) && !has_value(schema, values, value))
            return false;
    }
    return (all->types & type_of(value)) != 0;
}

bool conjunction_lists(Schema *schema, const Conjunction *all, const json_t *value) {
    return lists_beside(schema, all, value, lister(all));
}

static bool values_exclude(Schema *schema, const Conjunction *a, const Conjunction *b) {
    for (size_t i = 0; i < conjunction_value_count(a) && builder_spend(schema->builder, 1); i++)
        if (lists_beside(schema, b, conjunction_value(a, i), NULL)) return false;
    return conjunction_is_listed(a);
}

static bool plainly_exclude(Schema *schema, const Conjunction *a, const Conjunction *b) {
    return (a->types & b->types) == 0 || values_exclude(schema, a, b) ||
           values_exclude(schema, b, a);
}

/* Whether an object of `a` has a property that `b` does not allow so. */
static bool tag_excludes(Schema *schema, const Conjunction *a, const Conjunction *b) {
    for (uint32_t i = 0; i < a->count; i++) {
        const json_t *names = json_member(a->schemas[i], "required");

        for (size_t at = 0; at < json_array_size(names) && builder_spend(schema->builder, 1);
             at++) {
            Text name = json_text(json_array_get(names, at));
            Conjunction in_a = conjunction_of_property(schema, a, name);
            Conjunction in_b = conjunction_of_property(schema, b, name);
            if (plainly_exclude(schema, &in_a, &in_b)) return true;
        }
    }
    return false;
}

static bool has_one_string(const Conjunction *all) {
    return conjunction_value_count(all) == 1 && json_is_string(conjunction_value(all, 0));
}

Tag conjunction_tag(Schema *schema, const Conjunction *all) {
    if (has_one_string(all)) return (Tag){.value = conjunction_value(all, 0)};

    for (uint32_t i = 0; all->types == TYPE_OBJECT && i < all->count; i++) {
        const json_t *names = json_member(all->schemas[i], "required");

        for (size_t at = 0; at < json_array_size(names) && builder_spend(schema->builder, 1);
             at++) {
            const json_t *name = json_array_get(names, at);
            Conjunction property = conjunction_of_property(schema, all, json_text(name));
            if (has_one_string(&property)) return (Tag){name, conjunction_value(&property, 0)};
        }
    }
    return (Tag){0};
}

bool tags_exclude(Tag a, Tag b) {
    return a.value && b.value && (a.name == b.name || json_equal(a.name, b.name)) &&
           !json_equal(a.value, b.value);
}

bool conjunctions_exclude(Schema *schema, const Conjunction *a, const Conjunction *b) {
    if (plainly_exclude(schema, a, b)) return true;

    return (a->types & b->types) == TYPE_OBJECT &&
           (tag_excludes(schema, a, b) || tag_excludes(schema, b, a));
}
