/* secrets.h: puts LAUNCH_SECRET in place of keys, tokens and passwords. */
#ifndef SNUG_EXPLAIN_INPUT_SECRETS_H
#define SNUG_EXPLAIN_INPUT_SECRETS_H

#include "explain/input/reader.h"

/* Whether a flag, variable or JSON member of this name holds a secret. */
bool secret_is_named(Text name);

/* Finds them by name (KEY=value, JSON, a URL's query), in a URL's user part, and by their look. */
const char *secrets_hide(Reader *reader, const char *word);

/* The same for each word, and for the values that follow a flag such as --api-key. */
LaunchWords secrets_hide_all(Reader *reader, LaunchWords words);

#endif
