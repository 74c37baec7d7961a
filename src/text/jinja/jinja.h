/* jinja.h: Jinja as transformers sets it up, in fixed memory and bounded time.
 *
 * Compiling:  lexer -> parse_statement, parse_expression -> resolve, giving the tree of syntax.h.
 * Rendering:  statement and evaluate walk the tree, over the values of value.h and the functions of
 *             builtin.h, inside the limits of render.h.
 *
 * Neither holds anything but arena memory, so an error leaves by longjmp from where it is found. */
#ifndef SNUG_TEXT_JINJA_JINJA_H
#define SNUG_TEXT_JINJA_JINJA_H

#include "base/json.h"

typedef struct JinjaTemplate JinjaTemplate;

/* The template goes to `storage`, and points into neither `source` nor `workspace`. */
const JinjaTemplate *jinja_compile(Text source, Arena *storage, Arena *workspace, Error *err);

/* Holds `json`, or `text` where that is NULL. */
typedef struct JinjaVariable {
    Text name;
    const json_t *json;
    Text text;
} JinjaVariable;

typedef struct JinjaContext {
    /* Asked once for each name that the template uses. False leaves the name undefined. */
    bool (*find)(const void *source, JinjaVariable *variable);
    const void *source;
} JinjaContext;

/* The output, followed by a NUL, is all that stays in `workspace`.
 * A call of raise_exception is ERROR_USAGE, and a full workspace ERROR_NO_ROOM. */
bool jinja_render(const JinjaTemplate *template, JinjaContext context, Arena *workspace,
                  Text *output, Error *err);

#endif
