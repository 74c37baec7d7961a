/* transcript.h: reads a terminal's text: commands, what they logged, or both. */
#ifndef SNUG_EXPLAIN_INPUT_TRANSCRIPT_H
#define SNUG_EXPLAIN_INPUT_TRANSCRIPT_H

#include "explain/input/reader.h"

/* `text` ends in a NUL. Of a log, the latest attempts are kept. There may be no launch at all. */
void transcript_read(Reader *reader, Text text, Launches *out);

#endif
