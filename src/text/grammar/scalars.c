#include "text/grammar/scalars.h"

#include <math.h>

#include "text/grammar/automaton.h"
#include "text/grammar/formats.h"
#include "text/grammar/number.h"

static const Node no_value = {.kind = KIND_ANY_OF};

static void add_patterns(Schema *schema, const json_t *object, Nfa *nfa) {
    const json_t *pattern = json_member(object, "pattern");
    builder_spend(schema->builder, json_text(pattern).length);

    const char *problem = pattern ? nfa_add_pattern(nfa, json_text(pattern)) : NULL;
    if (problem) schema_cannot_enforce(schema, object, "pattern", problem);

    const json_t *format = json_member(object, "format");
    const char *known = format ? format_pattern(json_text(format)) : "";

    problem = !known   ? "its value is not known"
              : *known ? nfa_add_pattern(nfa, text_of(known))
                       : NULL;
    if (problem) schema_cannot_enforce(schema, object, "format", problem);
}

static StringRule string_rule(Schema *schema, const Conjunction *all) {
    Builder *builder = schema->builder;
    StringRule rule = {.min = conjunction_min(all, "minLength"),
                       .max = conjunction_max(all, "maxLength")};

    const char *keyword = conjunction_find(all, "pattern") ? "pattern" : "format";
    const json_t *where = conjunction_find(all, keyword);
    size_t mark = builder->workspace->used;

    Nfa *nfa = where ? builder_scratch(builder, 1, sizeof *nfa) : NULL;
    if (!nfa) return rule;

    for (uint32_t i = 0; i < all->count && builder_spend(builder, NFA_STATES_MAX); i++)
        add_patterns(schema, all->schemas[i], nfa);
    if (nfa->part_count > 0 && !automaton_build(builder, nfa, &rule))
        schema_cannot_enforce(schema, where, keyword, "it has too many states");

    builder->workspace->used = mark;
    return rule;
}

Node string_node(Schema *schema, const Conjunction *all) {
    Node node = {.kind = KIND_STRING, .string = string_rule(schema, all)};
    if (schema->builder->failed) return no_value;

    return string_is_viable(&schema->builder->grammar, &node.string, (StringPlace){0}) ? node
                                                                                       : no_value;
}

/* Draft 4 has "exclusiveMinimum": true, where later ones have the number. */
static void add_bounds(NumberRange *range, const json_t *object, const char *keyword,
                       const char *exclusive_keyword,
                       void (*narrow)(NumberRange *, const json_t *, bool)) {
    const json_t *bound = json_member(object, keyword);
    const json_t *exclusive = json_member(object, exclusive_keyword);

    if (json_is_number(bound)) narrow(range, bound, json_is_true(exclusive));
    if (json_is_number(exclusive)) narrow(range, exclusive, true);
}

static NumberRange number_range(Schema *schema, const Conjunction *all) {
    NumberRange range = NUMBER_RANGE_ANY;
    if (!(all->types & TYPE_FRACTION)) range_multiple_of(&range, 1);

    for (uint32_t i = 0; i < all->count; i++) {
        const json_t *object = all->schemas[i];
        add_bounds(&range, object, "minimum", "exclusiveMinimum", range_at_least);
        add_bounds(&range, object, "maximum", "exclusiveMaximum", range_at_most);

        const json_t *multiple = json_member(object, "multipleOf");
        double step = json_number_value(multiple);

        if (step >= 1 && step <= 0x1p53 && step == floor(step))
            range_multiple_of(&range, (uint64_t)step);
        else if (multiple)
            schema_cannot_enforce(schema, object, "multipleOf", "it is no positive whole number");
    }
    return range;
}

Node number_node(Schema *schema, const Conjunction *all) {
    NumberRange range = number_range(schema, all);
    if (!range_meets(&range, -DECIMAL_MAX, DECIMAL_MAX)) return no_value;

    Node node = {.kind = KIND_NUMBER};
    NumberRange *kept = builder_list(schema->builder, 1, sizeof range, &node.range);
    if (kept) *kept = range;
    return node;
}

static bool string_holds(const Grammar *grammar, const StringRule *rule, Text text) {
    return string_may_end(grammar, rule, string_after_text(grammar, rule, (StringPlace){0}, text));
}

static void check_no_structure(Schema *schema, const Conjunction *all) {
    static const char *const structural[] = {"properties",    "required", "additionalProperties",
                                             "propertyNames", "items",    "prefixItems",
                                             "minItems",      "maxItems"};

    for (size_t i = 0; i < COUNT(structural); i++) {
        const json_t *where = conjunction_find(all, structural[i]);
        if (where)
            schema_cannot_enforce(schema, where, structural[i],
                                  "an \"enum\" or \"const\" beside it lists arrays or objects");
    }
}

Node listed_node(Schema *schema, const Conjunction *all) {
    Builder *builder = schema->builder;
    StringRule rule = all->types & TYPE_STRING ? string_rule(schema, all) : (StringRule){0};
    NumberRange range = number_range(schema, all);

    Node node = {.kind = KIND_LITERALS};
    size_t count = conjunction_value_count(all);
    Literal *literals = builder_list(builder, count, sizeof *literals, &node.literals);
    node.literals.count = 0;

    for (size_t i = 0; literals && i < count; i++) {
        const json_t *value = conjunction_value(all, i);
        if (!builder_spend(builder, json_text(value).length)) break;
        if (!conjunction_lists(schema, all, value)) continue;
        if (json_is_number(value) && !range_holds(&range, value)) continue;
        if (json_is_string(value) && !string_holds(&builder->grammar, &rule, json_text(value)))
            continue;

        if (json_is_array(value) || json_is_object(value)) check_no_structure(schema, all);
        literals[node.literals.count++] = (Literal){builder_json(builder, value), NO_NODE};
    }

    builder_sort(builder, node.literals);
    return node.literals.count > 0 ? node : no_value;
}

Node words_node(Builder *builder, uint32_t types) {
    static const struct {
        const char *text;
        Types type;
    } words[] = {{"false", TYPE_BOOLEAN}, {"null", TYPE_NULL}, {"true", TYPE_BOOLEAN}};

    Node node = {.kind = KIND_LITERALS};
    Literal *literals = builder_list(builder, COUNT(words), sizeof *literals, &node.literals);
    node.literals.count = 0;

    for (size_t i = 0; literals && i < COUNT(words); i++)
        if (types & words[i].type)
            literals[node.literals.count++] =
                (Literal){builder_text(builder, text_of(words[i].text)), NO_NODE};
    return node;
}
