/* tools.h: the Responses API's kinds of tool, as the plain functions that models know.
 * A tool in a namespace is called NAMESPACE__NAME. A custom tool, which takes free text, is a
 * function of one string. Tools that OpenAI hosts are left out. */
#ifndef SNUG_SERVER_RESPONSES_TOOLS_H
#define SNUG_SERVER_RESPONSES_TOOLS_H

#include "server/api.h"
#include "server/chat/chat.h"

/* These two allocate, and are for use inside json_with_arena. */
bool tools_translate(const json_t *body, Chat *chat, Error *err);
json_t *tool_function_name(Text space, Text name);

typedef struct ToolName {
    Text space; /* Empty for none. */
    Text name;
    bool is_custom;
} ToolName;

/* The tools that are not plain functions, by which a call is turned back. */
typedef struct ToolNames {
    const ToolName *names;
    uint32_t count;
} ToolNames;

/* `tools` is the body's, and has been translated. */
ToolNames tool_names_layout(Arena *arena, const json_t *tools);
ToolName tool_names_find(ToolNames names, Text function);

/* Finds the one string in a custom tool's arguments, which come in pieces. Zero it to start. */
typedef struct InputReader {
    uint32_t quotes;
    bool is_escaped;
} InputReader;

/* The part of this piece that is inside the string, still escaped as JSON. */
Text input_reader_push(InputReader *reader, Text piece);

#endif
