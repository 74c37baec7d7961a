#include "text/reply/toolbox.h"

#include "base/hash.h"

/* References can loop, or multiply. */
#define SCHEMAS_A_PARAMETER_MAX 64

static unsigned kind_named(const json_t *name) {
    Text text = json_text(name);

    if (text_is(text, "string")) return VALUE_STRING;
    if (text_is(text, "integer") || text_is(text, "number")) return VALUE_NUMBER;
    if (text_is(text, "boolean")) return VALUE_BOOLEAN;
    if (text_is(text, "null")) return VALUE_NULL;
    if (text_is(text, "array")) return VALUE_ARRAY;
    return text_is(text, "object") ? VALUE_OBJECT : 0;
}

static unsigned kind_of(const json_t *value) {
    if (json_is_string(value)) return VALUE_STRING;
    if (json_is_number(value)) return VALUE_NUMBER;
    if (json_is_boolean(value)) return VALUE_BOOLEAN;
    if (json_is_null(value)) return VALUE_NULL;
    if (json_is_array(value)) return VALUE_ARRAY;
    return json_is_object(value) ? VALUE_OBJECT : 0;
}

/* What a schema's "$ref", such as "#/$defs/Unit", points to. NULL without one. */
static const json_t *follow_reference(const json_t *root, const json_t *schema) {
    Text path = json_text(json_member(schema, "$ref"));
    if (!text_starts_with(path, text_of("#/"))) return NULL;

    const json_t *found = root;
    for (path = text_after(path, 1); path.length > 0;) {
        path = text_after(path, 1);
        const char *slash = memchr(path.data, '/', path.length);
        size_t length = slash ? (size_t)(slash - path.data) : path.length;

        found = json_object_getn(found, path.data, length);
        path = text_after(path, length);
    }
    return found;
}

static unsigned kinds_allowed(const json_t *root, const json_t *schema, unsigned *visits_left) {
    static const char *const combinations[] = {"anyOf", "oneOf", "allOf"};
    if (!schema || *visits_left == 0) return 0;
    --*visits_left;

    size_t i;
    const json_t *item;
    const json_t *type = json_member(schema, "type");
    unsigned kinds = kind_named(type) | kind_of(json_object_get(schema, "const"));

    json_array_foreach (type, i, item) kinds |= kind_named(item);
    json_array_foreach (json_member(schema, "enum"), i, item) kinds |= kind_of(item);
    if (json_is_true(json_member(schema, "nullable"))) kinds |= VALUE_NULL;

    for (size_t c = 0; c < COUNT(combinations); c++)
        json_array_foreach (json_member(schema, combinations[c]), i, item)
            kinds |= kinds_allowed(root, item, visits_left);

    return kinds | kinds_allowed(root, follow_reference(root, schema), visits_left);
}

static uint64_t hash_tool(Text tool) {
    return hash_bytes(0, tool.data, tool.length);
}

static uint64_t hash_parameter(Text tool, Text parameter) {
    return hash_bytes(hash_bytes(hash_tool(tool), " ", 1), parameter.data, parameter.length);
}

static void add_entry(Toolbox *toolbox, uint64_t hash, unsigned kinds) {
    if (toolbox->entries) toolbox->entries[toolbox->count] = (ToolEntry){hash, kinds};
    toolbox->count++;
}

static void add_parameters(Toolbox *toolbox, Text tool, const json_t *root) {
    const json_t *referred = follow_reference(root, root);
    json_t *properties = json_member(referred ? referred : root, "properties");
    const char *key;
    json_t *schema;

    json_object_foreach (properties, key, schema) {
        unsigned visits_left = SCHEMAS_A_PARAMETER_MAX;
        add_entry(toolbox, hash_parameter(tool, text_of(key)),
                  kinds_allowed(root, schema, &visits_left));
    }
}

/* Only counts when there are no entries to fill. */
static Toolbox list_tools(ToolEntry *entries, const json_t *tools, bool with_parameters) {
    Toolbox toolbox = {.entries = entries};
    size_t i;
    const json_t *tool;

    json_array_foreach (tools, i, tool) {
        const json_t *function = json_member(tool, "function");
        if (!function) function = tool;

        Text name = json_text(json_member(function, "name"));
        add_entry(&toolbox, hash_tool(name), 0);
        if (with_parameters) add_parameters(&toolbox, name, json_member(function, "parameters"));
    }
    return toolbox;
}

Toolbox toolbox_layout(Arena *arena, const json_t *tools, bool with_parameters) {
    size_t count = list_tools(NULL, tools, with_parameters).count;
    return list_tools(arena_take(arena, count, sizeof(ToolEntry)), tools, with_parameters);
}

static const ToolEntry *find_entry(const Toolbox *toolbox, uint64_t hash) {
    for (size_t i = 0; i < toolbox->count; i++)
        if (toolbox->entries[i].hash == hash) return &toolbox->entries[i];
    return NULL;
}

bool toolbox_has(const Toolbox *toolbox, Text tool) {
    return find_entry(toolbox, hash_tool(tool)) != NULL;
}

unsigned toolbox_kinds(const Toolbox *toolbox, Text tool, Text parameter) {
    const ToolEntry *entry = find_entry(toolbox, hash_parameter(tool, parameter));
    return entry ? entry->kinds : 0;
}
