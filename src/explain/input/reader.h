/* reader.h: the memory that every reader of input shares.
 * Running out is remembered and reported once, at the end, so callers need not check. */
#ifndef SNUG_EXPLAIN_INPUT_READER_H
#define SNUG_EXPLAIN_INPUT_READER_H

#include "base/arena.h"
#include "base/buffer.h"
#include "explain/launch.h"

#define COMMAND_BYTES_MAX (32 * KIB)

typedef struct Reader {
    Arena *arena;
    bool overflowed;
    LaunchWords variables; /* NAME=value, as a script has set them so far. */
} Reader;

/* NULL when there is no room. */
void *reader_take(Reader *reader, size_t count, size_t item_bytes);

/* Copies that end in a NUL; "" when there is no room. */
const char *reader_keep(Reader *reader, Text text);
const char *reader_format(Reader *reader, const char *format, ...) PRINTF_LIKE(2);

/* Lists borrow their words. Two lists that share `items` must not both grow. */
void words_add(Reader *reader, LaunchWords *words, const char *word);
void words_add_all(Reader *reader, LaunchWords *words, LaunchWords more);
void words_add_once(Reader *reader, LaunchWords *words, const char *word);
LaunchWords words_after(LaunchWords words, size_t skipped);

/* The value of the last NAME=value, or NULL. */
const char *words_lookup(LaunchWords assignments, Text name);

/* Whether `word` starts with something in a list that is separated by spaces. */
bool starts_as_listed(Text word, const char *list);

/* NULL when it is not there. */
const char *find_text(Text text, const char *wanted);

/* Takes the first line off `rest`, and returns it without its end. */
Text take_line(Text *rest);

/* How many of the first characters are letters, digits or among `others`. */
size_t name_length(Text text, const char *others);

#endif
