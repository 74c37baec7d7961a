/* compose_keys.h: the keys that a service of a compose file may have. */
#ifndef SNUG_EXPLAIN_INPUT_COMPOSE_KEYS_H
#define SNUG_EXPLAIN_INPUT_COMPOSE_KEYS_H

#include "explain/input/document.h"

bool compose_key_is_known(Text key);

/* Corrects the keys that are misspelt, and returns a warning for each that is unknown. */
LaunchWords compose_keys_mend(Reader *reader, const char *service_name, DocumentMembers *service);

#endif
