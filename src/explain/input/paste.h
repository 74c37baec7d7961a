/* paste.h: undoes what terminals, Windows and chat programs do to text. */
#ifndef SNUG_EXPLAIN_INPUT_PASTE_H
#define SNUG_EXPLAIN_INPUT_PASTE_H

#include "explain/input/reader.h"

/* Valid UTF-8 that ends in a NUL, and has no control character but tab and line feed. */
Text paste_clean(Reader *reader, Text pasted);

#endif
