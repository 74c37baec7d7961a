/* streams.h: untangles `docker compose logs`, whose lines start with "service-1  | ". */
#ifndef SNUG_EXPLAIN_INPUT_STREAMS_H
#define SNUG_EXPLAIN_INPUT_STREAMS_H

#include "explain/input/reader.h"

/* One service gives its attempts, and several give the last of each. Text without such prefixes
 * is read as it is. */
void streams_read(Reader *reader, Text text, Launches *out);

#endif
