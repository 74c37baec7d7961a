#include "text/grammar/builder.h"

#include <stdlib.h>

#include "base/json_writer.h"

#define DATA_BYTES_MAX (512 * KIB)
#define DATA_ALIGN 16

/* About a tenth of a second. */
#define EFFORT_MAX 40000000

#define TOO_DEEP (NESTING_MAX + 1)

static bool too_large(Builder *builder) {
    return builder_fail(builder, "the schema is too large to enforce; use fewer properties, enum "
                                 "values, alternatives or patterns");
}

bool builder_open(Builder *builder, Arena *workspace, Error *err) {
    *builder = (Builder){.workspace = workspace, .err = err};
    builder->grammar.nodes = builder_scratch(builder, GRAMMAR_NODES_MAX, sizeof(Node));
    builder->grammar.data = builder_scratch(builder, DATA_BYTES_MAX, 1);

    builder_add(builder, (Node){.kind = KIND_ANY_OF});
    builder_add(builder, (Node){.kind = KIND_END});
    return builder_measure(builder, 0);
}

bool builder_spend(Builder *builder, size_t effort) {
    builder->effort = add_sat(builder->effort, effort);
    return builder->effort <= EFFORT_MAX ? !builder->failed : too_large(builder);
}

void *builder_scratch(Builder *builder, size_t count, size_t item_bytes) {
    if (builder->failed) return NULL;

    void *items = arena_try_take(builder->workspace, count, item_bytes);
    if (items) return memset(items, 0, count * item_bytes);

    builder->failed = true;
    error_set(builder->err, ERROR_NO_ROOM,
              "there is no room to compile the schema; send a smaller request");
    return NULL;
}

void *builder_list(Builder *builder, size_t count, size_t item_bytes, List *list) {
    Grammar *grammar = &builder->grammar;
    size_t start = round_up(grammar->data_bytes, item_bytes == 1 ? 1 : DATA_ALIGN);
    size_t end = add_sat(start, mul_sat(count, item_bytes));

    *list = (List){0};
    if (end > DATA_BYTES_MAX) too_large(builder);
    if (builder->failed) return NULL;

    *list = (List){(uint32_t)start, (uint32_t)count};
    grammar->data_bytes = (uint32_t)end;
    return memset(grammar->data + start, 0, end - start);
}

List builder_text(Builder *builder, Text text) {
    List list;
    char *copy = builder_list(builder, text.length, 1, &list);
    if (copy && text.length > 0) memcpy(copy, text.data, text.length);
    return list;
}

/* Text is written at the end of the data, and then kept. */
static Buffer open_text(Builder *builder) {
    Grammar *grammar = &builder->grammar;
    size_t start = min_size(grammar->data_bytes, DATA_BYTES_MAX - 1);

    if (start < grammar->data_bytes) too_large(builder);
    return buffer_over((char *)grammar->data + start, DATA_BYTES_MAX - start);
}

static List keep_text(Builder *builder, const Buffer *out) {
    if (out->overflowed) too_large(builder);
    if (builder->failed) return (List){0};

    List list = {builder->grammar.data_bytes, (uint32_t)out->length};
    builder->grammar.data_bytes += list.count;
    return list;
}

/* Whether some count of digits gives the same double; 0.1 is then written as 0.1. */
static bool reads_back(const json_t *real, int digits) {
    char text[32];
    snprintf(text, sizeof text, "%.*g", digits, json_real_value(real));
    return strtod(text, NULL) == json_real_value(real);
}

static void write_json(Buffer *out, const json_t *value) {
    JsonWriter writer = {.out = out};

    if (json_is_string(value)) {
        json_put_text(&writer, NULL, json_text(value));
    } else if (json_is_integer(value)) {
        json_put_int(&writer, NULL, json_integer_value(value));
    } else if (json_is_real(value)) {
        buffer_format(out, "%.*g", reads_back(value, 15) ? 15 : 17, json_real_value(value));
    } else if (json_is_array(value)) {
        buffer_add_char(out, '[');
        for (size_t i = 0; i < json_array_size(value); i++) {
            if (i > 0) buffer_add_char(out, ',');
            write_json(out, json_array_get(value, i));
        }
        buffer_add_char(out, ']');
    } else if (json_is_object(value)) {
        json_t *object = (json_t *)value;
        buffer_add_char(out, '{');
        for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
            json_put_key(&writer, (Text){json_object_iter_key(at), json_object_iter_key_len(at)});
            write_json(out, json_object_iter_value(at));
            writer.needs_comma = true;
        }
        buffer_add_char(out, '}');
    } else {
        buffer_add_string(out, json_is_null(value)   ? "null"
                               : json_is_true(value) ? "true"
                                                     : "false");
    }
}

List builder_json(Builder *builder, const json_t *value) {
    Buffer out = open_text(builder);
    write_json(&out, value);
    return keep_text(builder, &out);
}

List builder_quoted(Builder *builder, Text text) {
    Buffer out = open_text(builder);
    json_put_text(&(JsonWriter){.out = &out}, NULL, text);
    return keep_text(builder, &out);
}

/* Shell's sort, as qsort may allocate. */
void builder_sort(Builder *builder, List list) {
    const Grammar *grammar = &builder->grammar;
    Literal *literals = (Literal *)(grammar->data + list.offset);

    for (uint32_t gap = list.count; gap > 1;) {
        gap = (gap + 1) / 3;

        for (uint32_t i = gap; i < list.count; i++) {
            Literal moved = literals[i];
            Text text = grammar_text(grammar, moved.text);

            uint32_t at = i;
            for (; at >= gap; at -= gap) {
                if (literal_order(grammar_text(grammar, literals[at - gap].text), text) <= 0) break;
                literals[at] = literals[at - gap];
            }
            literals[at] = moved;
        }
    }
}

uint32_t builder_add(Builder *builder, Node node) {
    Grammar *grammar = &builder->grammar;
    if (grammar->node_count == GRAMMAR_NODES_MAX) too_large(builder);
    if (builder->failed) return NODE_NEVER;

    grammar->nodes[grammar->node_count] = node;
    return grammar->node_count++;
}

Node builder_any_of(Builder *builder, const uint32_t *options, uint32_t count) {
    Node node = {.kind = KIND_ANY_OF};
    uint32_t *copy = builder_list(builder, count, sizeof *copy, &node.options);
    if (copy) memcpy(copy, options, count * sizeof *copy);
    return node;
}

void builder_set(Builder *builder, uint32_t index, Node node) {
    if (!builder->failed) builder->grammar.nodes[index] = node;
}

static uint32_t object_nesting(const Grammar *grammar, const ObjectRule *rule) {
    const Property *properties = grammar_items(grammar, rule->properties);
    uint32_t most = 0;

    for (uint32_t i = 0; i < rule->properties.count; i++)
        if (properties[i].next_required == i)
            most = max_u32(most, grammar->nodes[properties[i].value].nesting);
    return most + 1;
}

static uint32_t array_nesting(const Grammar *grammar, const ArrayRule *rule) {
    uint32_t most = 0;
    for (uint32_t i = 0; i < rule->min && i <= rule->prefix.count; i++)
        most = max_u32(most, grammar->nodes[array_item(grammar, rule, i)].nesting);
    return most + 1;
}

static void measure_any_of(const Grammar *grammar, Node *node) {
    const uint32_t *options = grammar_items(grammar, node->options);
    node->nesting = TOO_DEEP;
    node->alternatives = 0;

    for (uint32_t i = 0; i < node->options.count; i++) {
        const Node *option = &grammar->nodes[options[i]];
        node->nesting = min_u32(node->nesting, option->nesting);
        node->alternatives =
            min_u32(node->alternatives + option->alternatives, ALTERNATIVES_MAX + 1);
    }
}

/* Returns whether anything changed. */
static bool measure(const Grammar *grammar, Node *node) {
    Node now = *node;
    now.nesting = 0;
    now.alternatives = 1;

    if (now.kind == KIND_ANY_OF) measure_any_of(grammar, &now);
    if (now.kind == KIND_OBJECT) now.nesting = object_nesting(grammar, &now.object);
    if (now.kind == KIND_ARRAY) now.nesting = array_nesting(grammar, &now.array);
    now.nesting = min_u32(now.nesting, TOO_DEEP);

    bool changed = now.nesting != node->nesting || now.alternatives != node->alternatives;
    *node = now;
    return changed;
}

/* Schemas refer to themselves, so each starts as impossible and improves until none does. */
bool builder_measure(Builder *builder, uint32_t first) {
    Grammar *grammar = &builder->grammar;
    for (uint32_t i = first; i < grammar->node_count; i++) grammar->nodes[i].nesting = TOO_DEEP;

    for (bool changed = true; changed && builder_spend(builder, grammar->node_count - first);) {
        changed = false;
        for (uint32_t i = grammar->node_count; i-- > first;)
            changed |= measure(grammar, &grammar->nodes[i]);
    }

    for (uint32_t i = first; i < grammar->node_count; i++)
        if (grammar->nodes[i].alternatives > ALTERNATIVES_MAX)
            return builder_fail(builder, "an \"anyOf\" has over %d alternatives; use an \"enum\"",
                                ALTERNATIVES_MAX);
    return !builder->failed;
}
