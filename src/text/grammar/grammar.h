/* grammar.h: what a reply may be, compiled from JSON Schemas and the model's own markers. */
#ifndef SNUG_TEXT_GRAMMAR_GRAMMAR_H
#define SNUG_TEXT_GRAMMAR_GRAMMAR_H

#include "base/json.h"
#include "text/reply/format.h"

typedef struct Grammar Grammar;

typedef struct GrammarTool {
    Text name;
    const json_t *parameters; /* NULL for a tool that takes none. */
    bool strict;              /* Without it, a keyword that cannot be enforced is passed over. */
} GrammarTool;

/* With both an answer and tools, the model chooses between them. */
typedef struct GrammarSpec {
    bool answers;
    const json_t *schema; /* Of the answer. NULL for any JSON object. */

    const GrammarTool *tools; /* Those that may be called. */
    uint32_t tool_count;
    bool parallel_calls; /* Where the syntax has them. */

    /* In place of an answer: any text, which is held to the tools only if it begins a call. */
    bool is_free_until_call;

    ReplySyntax syntax; /* Zeroed for bare JSON. */
    ReplyStart start;
} GrammarSpec;

/* The grammar lies in `workspace`, and points to nothing in `spec`. NULL with ERROR_USAGE for a
 * schema that is malformed, too large or not enforceable, and ERROR_NO_ROOM for a full workspace.
 */
const Grammar *grammar_compile(const GrammarSpec *spec, Arena *workspace, Error *err);

#endif
