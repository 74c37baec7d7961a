/* command.h: finds the engine in a command, under whatever wraps it. */
#ifndef SNUG_EXPLAIN_INPUT_COMMAND_H
#define SNUG_EXPLAIN_INPUT_COMMAND_H

#include "explain/input/container.h"

/* Each of these returns false if no engine is started. */
bool command_read(Reader *reader, LaunchWords words, Launch *out);
bool command_read_container(Reader *reader, const Container *container, Launch *out);

/* Takes statements off `script` up to and including the next launch, and notes their variables. */
bool command_take(Reader *reader, Text *script, Launch *out);

/* The usual words that start an engine. */
LaunchWords command_program(Reader *reader, LaunchEngine engine);

#endif
