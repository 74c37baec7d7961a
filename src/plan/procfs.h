/* procfs.h: numbers from the small text files under /proc and /sys. */
#ifndef SNUG_PLAN_PROCFS_H
#define SNUG_PLAN_PROCFS_H

#include <stdio.h>

#include "base/file.h"

/* NULL when there is no such file. */
FILE *procfs_open(const char *folder, const char *name);

/* Word number `index` of a one-line file. False for "max", "-1" and anything else but digits. */
bool procfs_number(const char *folder, const char *name, size_t index, size_t *value);

/* The number on the line that starts with the word `key`, in bytes where it is marked "kB". */
bool procfs_field(const char *folder, const char *name, const char *key, size_t *value);

#endif
