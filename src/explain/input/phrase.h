/* phrase.h: matches what engines log, wherever a terminal broke the line.
 * Blanks and line ends count for nothing, in the phrase and in the log. In a phrase,
 *   #  is a number,
 *   $  is a size, in GiB if it has no unit,
 *   @  is a version,
 *   *  skips a few words. */
#ifndef SNUG_EXPLAIN_INPUT_PHRASE_H
#define SNUG_EXPLAIN_INPUT_PHRASE_H

#include "explain/input/reader.h"

#define PHRASE_VALUES_MAX 4

typedef struct PhraseValue {
    char text[40];   /* As logged, with the unit. */
    uint64_t amount; /* A whole number, or bytes. Negative ones are 0. */
} PhraseValue;

typedef struct PhraseMatch {
    const char *end;
    PhraseValue values[PHRASE_VALUES_MAX];
} PhraseMatch;

/* Whether the log says this at `at`. The log ends in a NUL. */
bool phrase_match(const char *phrase, const char *at, PhraseMatch *match);

/* The phrase with its values filled in. It has nothing else of the log's, and so no secret. */
void phrase_write(const char *phrase, const PhraseMatch *match, Buffer *out);

#endif
