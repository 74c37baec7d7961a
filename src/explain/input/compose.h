/* compose.h: the services of a compose file that run an engine. */
#ifndef SNUG_EXPLAIN_INPUT_COMPOSE_H
#define SNUG_EXPLAIN_INPUT_COMPOSE_H

#include "explain/input/reader.h"

/* The part of `text` that is a compose file, or its services alone; empty if there is none. */
Text compose_find(Text text);

/* `file` is the part of `text` that compose_find gave. */
bool compose_read(Reader *reader, Text text, Text file, Launches *out, Error *err);

#endif
