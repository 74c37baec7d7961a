/* toolbox.h: what the parser keeps of a request's tools: their names, and for the formats that
 * write values bare, the kinds of value that each parameter takes. */
#ifndef SNUG_TEXT_REPLY_TOOLBOX_H
#define SNUG_TEXT_REPLY_TOOLBOX_H

#include "base/json.h"

typedef enum ValueKind {
    VALUE_STRING = 1 << 0,
    VALUE_NUMBER = 1 << 1,
    VALUE_BOOLEAN = 1 << 2,
    VALUE_NULL = 1 << 3,
    VALUE_ARRAY = 1 << 4,
    VALUE_OBJECT = 1 << 5,
} ValueKind;

/* A tool, or one of its parameters. Only hashes are kept, so long names cost nothing. */
typedef struct ToolEntry {
    uint64_t hash;
    unsigned kinds;
} ToolEntry;

typedef struct Toolbox {
    ToolEntry *entries;
    size_t count;
} Toolbox;

Toolbox toolbox_layout(Arena *arena, const json_t *tools, bool with_parameters);

bool toolbox_has(const Toolbox *toolbox, Text tool);

/* A set of ValueKind, which is empty where the schema does not say. */
unsigned toolbox_kinds(const Toolbox *toolbox, Text tool, Text parameter);

#endif
