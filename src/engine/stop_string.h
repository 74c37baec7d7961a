/* stop_string.h: finds a string in text that arrives a byte at a time (Knuth-Morris-Pratt). */
#ifndef SNUG_ENGINE_STOP_STRING_H
#define SNUG_ENGINE_STOP_STRING_H

#include "base/arena.h"
#include "base/text.h"

typedef struct StopString {
    Text text;
    const uint32_t *fallbacks;
    uint32_t matched; /* How much of it the text so far ends in. */
} StopString;

/* Copies `text`, which is not empty. */
StopString stop_string_layout(Arena *arena, Text text);

/* True when `byte` completes it. Push no more after that. */
bool stop_string_push(StopString *stop, char byte);

#endif
