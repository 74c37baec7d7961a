/* plugin.h: where the optional parts of snug are. */
#ifndef SNUG_BASE_PLUGIN_H
#define SNUG_BASE_PLUGIN_H

#include "base/file.h"

/* At the path in `variable`, unless that is NULL, beside the program, or in ../lib/snug.
 * An empty variable means none. */
bool plugin_find(const char *file, const char *variable, Path *path);

#endif
