#include "text/reply/toolbox.h"

#include "base/hash.h"

/* References can loop, or multiply. */
#define SCHEMAS_A_PARAMETER_MAX 64

/* Many parameters can refer to one long list. Past this, a value's kind is told from its text. */
#define ITEMS_A_TOOLBOX_MAX 1000000

typedef struct Search {
    const json_t *root; /* The parameters of a tool. */
    unsigned visits_left;
    size_t items_left;
} Search;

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

/* NULL once too much has been read. */
static const json_t *read_list(Search *search, const json_t *schema, const char *key) {
    const json_t *list = json_member(schema, key);
    search->items_left = sub_sat(search->items_left, json_array_size(list));
    return search->items_left > 0 ? list : NULL;
}

static unsigned kinds_allowed(Search *search, const json_t *schema) {
    static const char *const combinations[] = {"anyOf", "oneOf", "allOf"};
    if (!schema || search->visits_left == 0) return 0;
    search->visits_left--;

    size_t i;
    const json_t *item;
    const json_t *types = read_list(search, schema, "type");
    const json_t *values = read_list(search, schema, "enum");
    unsigned kinds = kind_named(types) | kind_of(json_object_get(schema, "const"));

    json_array_foreach (types, i, item) kinds |= kind_named(item);
    json_array_foreach (values, i, item) kinds |= kind_of(item);
    if (json_is_true(json_member(schema, "nullable"))) kinds |= VALUE_NULL;

    for (size_t c = 0; c < COUNT(combinations); c++) {
        const json_t *branches = read_list(search, schema, combinations[c]);
        json_array_foreach (branches, i, item) kinds |= kinds_allowed(search, item);
    }
    return kinds | kinds_allowed(search, follow_reference(search->root, schema));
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

static void add_parameters(Toolbox *toolbox, Text tool, Search *search) {
    const json_t *root = search->root;
    const json_t *referred = follow_reference(root, root);
    json_t *properties = json_member(referred ? referred : root, "properties");
    const char *key;
    json_t *schema;

    json_object_foreach (properties, key, schema) {
        search->visits_left = SCHEMAS_A_PARAMETER_MAX;
        unsigned kinds = toolbox->entries ? kinds_allowed(search, schema) : 0;
        add_entry(toolbox, hash_parameter(tool, text_of(key)), search->items_left > 0 ? kinds : 0);
    }
}

/* Only counts when there are no entries to fill. */
static Toolbox list_tools(ToolEntry *entries, const json_t *tools, bool with_parameters) {
    Toolbox toolbox = {.entries = entries};
    Search search = {.items_left = ITEMS_A_TOOLBOX_MAX};
    size_t i;
    const json_t *tool;

    json_array_foreach (tools, i, tool) {
        const json_t *function = json_member(tool, "function");
        if (!function) function = tool;

        Text name = json_text(json_member(function, "name"));
        add_entry(&toolbox, hash_tool(name), 0);

        search.root = json_member(function, "parameters");
        if (with_parameters) add_parameters(&toolbox, name, &search);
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
