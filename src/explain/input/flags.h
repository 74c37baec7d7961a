/* flags.h: an engine's flags, read as Python's argparse would. */
#ifndef SNUG_EXPLAIN_INPUT_FLAGS_H
#define SNUG_EXPLAIN_INPUT_FLAGS_H

#include "explain/input/reader.h"

/* Fills `flags` and `model` from `command`, whose arguments start at word `first`.
 * Returns how many words belong to no flag and are not the model. */
size_t flags_read(Reader *reader, Launch *launch, size_t first);

/* A printed command quotes a variable that has no value, so the user must fill it in. */
void flags_warn_of_variable(Reader *reader, Launch *launch, const char *word);

/* Adds flags that are not in the command. They go first, so that those that are prevail. */
void flags_add_implied(Reader *reader, Launch *launch, const Launch *from);

/* "tp_size" becomes "tp-size". */
const char *flags_spell(Reader *reader, Text name);

#endif
