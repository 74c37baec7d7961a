/* typed.h: picks what was typed out of a terminal's text, without prompts and line breaks. */
#ifndef SNUG_EXPLAIN_INPUT_TYPED_H
#define SNUG_EXPLAIN_INPUT_TYPED_H

#include "explain/input/reader.h"

/* If the first line of `text` may start an engine or set a variable, writes the whole command to
 * `out` and returns how much of `text` it spans. Else returns 0. */
size_t typed_gather(Text text, Buffer *out);

/* Whether a line starts with `#`: a comment, or root's prompt. */
bool typed_is_commented(Text line);

#endif
