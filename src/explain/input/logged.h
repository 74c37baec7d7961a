/* logged.h: turns the arguments that an engine logs, as Python prints them, back into a command.
 * Each function takes the log from just inside the opening bracket. The log ends in a NUL. */
#ifndef SNUG_EXPLAIN_INPUT_LOGGED_H
#define SNUG_EXPLAIN_INPUT_LOGGED_H

#include "explain/input/reader.h"

/* From a list of what the user set. */
Launch logged_given(Reader *reader, LaunchEngine engine, const char *members);

/* From a list of every setting: those that bear on memory and are not at their defaults. */
Launch logged_settings(Reader *reader, LaunchEngine engine, const char *members);

#endif
