/* call.h: reads the whole text of one call, and gives its arguments as JSON in pieces. */
#ifndef SNUG_TEXT_REPLY_CALL_H
#define SNUG_TEXT_REPLY_CALL_H

#include "base/buffer.h"
#include "text/reply/format.h"
#include "text/reply/toolbox.h"

/* It points into the call's text. */
typedef struct ToolCall {
    CallStyle style;
    Text name;
    Text json;       /* What is left of the arguments, or of one value, that needs no rewriting. */
    Text string;     /* What is left of a bare value that is being written as a string. */
    Text parameters; /* The tags that are still to be rewritten. */
    bool has_parameters_left;
    bool in_string;
    bool is_open;
} ToolCall;

/* Whether the style writes values bare, so that only the schema tells "5" from 5. */
static inline bool call_style_has_tags(CallStyle style) {
    return style == CALLS_QWEN_XML || style == CALLS_GLM;
}

/* False when it is malformed. */
bool tool_call_read(ToolCall *call, CallStyle style, Text text, const Toolbox *toolbox);

/* Empty at the end. `piece` holds REPLY_PIECE_BYTES_MAX, and may be used for the result. */
Text tool_call_next_arguments(ToolCall *call, const Toolbox *toolbox, Buffer *piece);

#endif
