/* input.h: reads what people paste into launches. Both functions give at least one launch, or
 * fail with a message that holds nothing secret. */
#ifndef SNUG_EXPLAIN_INPUT_INPUT_H
#define SNUG_EXPLAIN_INPUT_INPUT_H

#include "base/arena.h"
#include "base/error.h"
#include "explain/launch.h"

#define INPUT_BYTES_MAX ((size_t)16 << 20)

/* An arena of this size is enough to read an input of `bytes`. */
static inline size_t input_arena_bytes(size_t bytes) {
    return 8 * bytes + ((size_t)4 << 20);
}

/* A log, a compose file or a command line. A log with no memory failure is not an error. */
bool input_read_text(const char *text, size_t bytes, Arena *arena, Launches *out, Error *err);

/* A command that a shell has already split. */
bool input_read_words(const char *const *words, size_t count, Arena *arena, Launches *out,
                      Error *err);

#endif
