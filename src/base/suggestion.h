/* suggestion.h: the known name that is nearest to a mistyped one. */
#ifndef SNUG_BASE_SUGGESTION_H
#define SNUG_BASE_SUGGESTION_H

#include <stddef.h>

#define NAME_BYTES 64

/* Zero it to start. `name` stays NULL while none is near. */
typedef struct Suggestion {
    const char *name;
    size_t distance;
} Suggestion;

/* `name` is shorter than NAME_BYTES. */
void suggestion_consider(Suggestion *best, const char *typed, const char *name);

#endif
