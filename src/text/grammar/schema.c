#include "text/grammar/schema.h"

#include "base/utf8.h"
#include "text/grammar/keywords.h"
#include "text/grammar/pointer.h"
#include "text/grammar/scalars.h"

/* Bounds the stack. A level of the value, a "$ref" that is new and an "anyOf" each take one. */
#define SCHEMA_DEPTH_MAX 96
#define COMPILED_BUCKETS 256

/* Each conjunction is compiled once, which is also what ends a recursion. */
typedef struct Compiled {
    Conjunction all;
    uint32_t node;
    struct Compiled *next;
} Compiled;

static const Text any_other_name = {NULL, 0};

static uint32_t compile(Schema *schema, const Conjunction *all);

/* Arrays. */

/* Before 2020, the prefix was an array in "items", and the rest was "additionalItems". */
static const json_t *prefix_of(const json_t *object) {
    const json_t *items = json_member(object, "items");
    return json_is_array(items) ? items : json_member(object, "prefixItems");
}

static uint32_t compile_item(Schema *schema, const Conjunction *all, size_t index) {
    Conjunction item = ANYTHING;

    for (uint32_t i = 0; i < all->count; i++) {
        const json_t *object = all->schemas[i];
        const json_t *own = json_array_get(prefix_of(object), index);
        const json_t *rest = json_member(object, "items");

        if (json_is_array(rest)) rest = json_member(object, "additionalItems");
        conjoin(schema, &item, own ? own : rest);
    }
    return compile(schema, &item);
}

static Node array_node(Schema *schema, const Conjunction *all) {
    ArrayRule rule = {.min = conjunction_min(all, "minItems"),
                      .max = conjunction_max(all, "maxItems")};
    if (rule.min > rule.max) return (Node){.kind = KIND_ANY_OF};

    size_t count = 0;
    for (uint32_t i = 0; i < all->count; i++)
        count = max_size(count, json_array_size(prefix_of(all->schemas[i])));

    uint32_t *prefix = builder_list(schema->builder, count, sizeof *prefix, &rule.prefix);
    for (size_t i = 0; prefix && i < count; i++) prefix[i] = compile_item(schema, all, i);

    rule.rest = compile_item(schema, all, count);
    return (Node){.kind = KIND_ARRAY, .array = rule};
}

/* Objects. */

typedef struct Name {
    Text text;
    bool is_required;
} Name;

typedef struct Names {
    Name *names;
    uint32_t count;

    Name **slots; /* A hash table, under half full. */
    size_t slot_count;
} Names;

static void add_name(Builder *builder, Names *names, Text text, bool is_required) {
    size_t at = hash_bytes(0, text.data, text.length);

    while (builder_spend(builder, 1 + text.length)) {
        Name **slot = &names->slots[at++ % names->slot_count];
        if (!*slot) {
            *slot = &names->names[names->count++];
            (*slot)->text = text;
        }

        if (text_equals((*slot)->text, text)) {
            (*slot)->is_required |= is_required;
            return;
        }
    }
}

/* Those in "properties", and then those that are only in "required". */
static Names property_names(Builder *builder, const Conjunction *all) {
    size_t most = 0;
    for (uint32_t i = 0; i < all->count; i++)
        most += json_object_size(json_member(all->schemas[i], "properties")) +
                json_array_size(json_member(all->schemas[i], "required"));

    Names names = {.slot_count = 2 * most + 1};
    names.names = builder_scratch(builder, most, sizeof(Name));
    names.slots = builder_scratch(builder, names.slot_count, sizeof(Name *));

    for (uint32_t i = 0; names.slots && i < all->count; i++) {
        const json_t *properties = json_member(all->schemas[i], "properties");
        for (void *at = first_member(properties); at; at = next_member(properties, at))
            add_name(builder, &names, member_name(at), false);
    }
    for (uint32_t i = 0; names.slots && i < all->count; i++) {
        const json_t *required = json_member(all->schemas[i], "required");
        for (size_t at = 0; at < json_array_size(required); at++)
            add_name(builder, &names, json_text(json_array_get(required, at)), true);
    }
    return names;
}

static uint32_t any_name_but(Builder *builder, Names names) {
    Node node = {.kind = KIND_STRING, .string.max = UNBOUNDED};
    uint32_t *hashes = builder_list(builder, names.count, sizeof *hashes, &node.string.excluded);

    for (uint32_t i = 0; hashes && i < names.count; i++) {
        for (Text rest = names.names[i].text; rest.length > 0;) {
            Utf8Char next = utf8_decode(rest);
            hashes[i] = string_hash(hashes[i], next.code);
            rest = text_after(rest, next.length);
        }
    }
    return builder_add(builder, node);
}

/* A schema that lists its properties gets no others, unless it asks for them. */
static bool wants_other_properties(const Conjunction *all) {
    return conjunction_find(all, "additionalProperties") ||
           conjunction_find(all, "patternProperties") || !conjunction_find(all, "properties");
}

static uint32_t compile_other_key(Schema *schema, const Conjunction *all, Names names) {
    Conjunction key = {.types = TYPE_STRING};
    for (uint32_t i = 0; i < all->count; i++)
        conjoin(schema, &key, json_member(all->schemas[i], "propertyNames"));

    if (names.count > 0 && (key.count > 0 || key.types == 0))
        schema_cannot_enforce(schema, conjunction_find(all, "propertyNames"), "propertyNames",
                              "properties are named beside it");

    if (!wants_other_properties(all)) return NODE_NEVER;
    return names.count > 0 ? any_name_but(schema->builder, names) : compile(schema, &key);
}

static Node object_node(Schema *schema, const Conjunction *all) {
    Builder *builder = schema->builder;
    Names names = property_names(builder, all);

    ObjectRule rule = {.other_key = compile_other_key(schema, all, names)};
    Property *properties = builder_list(builder, names.count, sizeof *properties, &rule.properties);
    Literal *keys = builder_list(builder, names.count, sizeof *keys, &rule.keys);
    if (!properties || !keys) return (Node){.kind = KIND_ANY_OF};

    for (uint32_t i = 0; i < names.count; i++) {
        Conjunction value = conjunction_of_property(schema, all, names.names[i].text);
        properties[i].value = compile(schema, &value);
        keys[i] = (Literal){builder_quoted(builder, names.names[i].text), i};
    }
    builder_sort(builder, rule.keys);

    for (uint32_t i = names.count, next_required = names.count; i-- > 0;) {
        if (names.names[i].is_required) next_required = i;
        properties[i].next_required = next_required;
    }

    if (rule.other_key != NODE_NEVER) {
        Conjunction value = conjunction_of_property(schema, all, any_other_name);
        rule.other_value = compile(schema, &value);
    }
    return (Node){.kind = KIND_OBJECT, .object = rule};
}

/* Choices. */

static Conjunction with_branch(Schema *schema, const Conjunction *all, const json_t *branch) {
    Conjunction both = *all;
    conjoin(schema, &both, branch);
    return both;
}

/* Then "oneOf" means the same as "anyOf". */
static bool branches_exclude(Schema *schema, const Conjunction *all, const json_t *branches) {
    Tag *tags = builder_scratch(schema->builder, json_array_size(branches), sizeof *tags);

    for (size_t i = 0; i < json_array_size(branches) && builder_spend(schema->builder, i); i++) {
        Conjunction later = with_branch(schema, all, json_array_get(branches, i));
        tags[i] = conjunction_tag(schema, &later);

        for (size_t j = 0; j < i; j++) {
            if (tags_exclude(tags[j], tags[i])) continue;

            Conjunction earlier = with_branch(schema, all, json_array_get(branches, j));
            if (schema->builder->failed || !conjunctions_exclude(schema, &earlier, &later))
                return false;
        }
    }
    return true;
}

static const json_t *branches_of(const Conjunction *all, uint32_t choice) {
    return json_member(all->schemas[choice / 2], choice % 2 ? "oneOf" : "anyOf");
}

static Node choice_node(Schema *schema, const Conjunction *all, uint32_t choice) {
    const json_t *branches = branches_of(all, choice);
    if (choice % 2 && schema->strict && !branches_exclude(schema, all, branches))
        schema_reject(schema, all->schemas[choice / 2], "oneOf",
                      "cannot be enforced, as a value may match two branches; use \"anyOf\"");

    Node node = {.kind = KIND_ANY_OF};
    uint32_t *options =
        builder_list(schema->builder, json_array_size(branches), sizeof *options, &node.options);

    for (uint32_t i = 0; options && i < node.options.count; i++) {
        Conjunction branch = with_branch(schema, all, json_array_get(branches, i));
        branch.chosen |= 1U << choice;
        options[i] = compile(schema, &branch);
    }
    return node;
}

static Node types_node(Schema *schema, const Conjunction *all) {
    Builder *builder = schema->builder;
    Node nodes[5];
    uint32_t count = 0;

    if (all->types & (TYPE_NULL | TYPE_BOOLEAN)) nodes[count++] = words_node(builder, all->types);
    if (all->types & TYPE_INTEGER) nodes[count++] = number_node(schema, all);
    if (all->types & TYPE_STRING) nodes[count++] = string_node(schema, all);
    if (all->types & TYPE_ARRAY) nodes[count++] = array_node(schema, all);
    if (all->types & TYPE_OBJECT) nodes[count++] = object_node(schema, all);
    if (count == 1) return nodes[0];

    uint32_t options[COUNT(nodes)];
    for (uint32_t i = 0; i < count; i++) options[i] = builder_add(builder, nodes[i]);
    return builder_any_of(builder, options, count);
}

static Node make_node(Schema *schema, const Conjunction *all) {
    for (uint32_t choice = 0; choice < 2 * all->count; choice++)
        if (!(all->chosen >> choice & 1) && branches_of(all, choice))
            return choice_node(schema, all, choice);

    return conjunction_is_listed(all) ? listed_node(schema, all) : types_node(schema, all);
}

static bool are_same(const Conjunction *a, const Conjunction *b) {
    return a->count == b->count && a->types == b->types && a->chosen == b->chosen &&
           memcmp(a->schemas, b->schemas, sizeof a->schemas) == 0;
}

static uint32_t compile(Schema *schema, const Conjunction *all) {
    Builder *builder = schema->builder;
    if (schema->depth == SCHEMA_DEPTH_MAX)
        builder_fail(builder, "the schema nests over %d levels deep; flatten it", SCHEMA_DEPTH_MAX);
    if (all->types == 0 || !builder_spend(builder, CONJUNCTS_MAX)) return NODE_NEVER;

    Compiled **bucket =
        &schema->compiled[hash_bytes(0, all->schemas, sizeof all->schemas) % COMPILED_BUCKETS];
    for (const Compiled *known = *bucket; known; known = known->next)
        if (are_same(&known->all, all)) return known->node;

    Compiled *compiled = builder_scratch(builder, 1, sizeof *compiled);
    if (!compiled) return NODE_NEVER;

    *compiled = (Compiled){*all, builder_add(builder, (Node){0}), *bucket};
    *bucket = compiled;

    schema->depth++;
    builder_set(builder, compiled->node, make_node(schema, all));
    schema->depth--;
    return compiled->node;
}

uint32_t schema_compile(Builder *builder, const json_t *root, uint32_t types, bool strict) {
    if (root && !json_is_object(root) && !json_is_boolean(root))
        builder_fail(builder, "a schema must be an object, not %s", json_kind(root));

    size_t mark = builder->workspace->used;
    uint32_t first = builder->grammar.node_count;

    Schema schema = {.builder = builder, .root = root, .strict = strict};
    schema.compiled = builder_scratch(builder, COMPILED_BUCKETS, sizeof(Compiled *));

    Conjunction all = with_branch(&schema, &(Conjunction){.types = types}, root);
    uint32_t node = schema.compiled ? compile(&schema, &all) : NODE_NEVER;
    builder->workspace->used = mark;

    if (builder_measure(builder, first) && builder->grammar.nodes[node].nesting > NESTING_MAX)
        builder_fail(builder,
                     "no %s of up to %d levels satisfies the schema; look for bounds that "
                     "contradict each other, or a \"$ref\" that is always required",
                     types == TYPE_OBJECT ? "object" : "value", NESTING_MAX);
    return node;
}
