/* shell.h: splits words and fills in variables as a shell does, and runs nothing.
 * Variables come from the input alone: snug's own environment could hold secrets. */
#ifndef SNUG_EXPLAIN_INPUT_SHELL_H
#define SNUG_EXPLAIN_INPUT_SHELL_H

#include "explain/input/reader.h"

/* Takes words off `rest` up to the next `;`, `&`, `|` or line end. Redirections are dropped. */
LaunchWords shell_take_statement(Reader *reader, Text *rest);

/* For a compose file's `command`: quotes count, but operators and variables do not. */
LaunchWords shell_split(Reader *reader, Text text);

/* Compose's $NAME, ${NAME:-default} and $$. A variable with no value stays as it is written. */
const char *shell_interpolate(Reader *reader, Text text);

/* Whether a word is NAME=value. */
bool shell_is_assignment(const char *word);

/* The first $NAME or ${NAME} that is left in a word, unless it is $PWD; or else empty. */
Text shell_unset_variable(const char *word);

#endif
