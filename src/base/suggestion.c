#include "base/suggestion.h"

#include <string.h>

#include "base/size.h"

#define TYPO_EDITS_MAX 2

/* Levenshtein's, for strings shorter than NAME_BYTES. */
static size_t edit_distance(const char *a, const char *b) {
    size_t length = strlen(b);
    size_t row[NAME_BYTES];
    for (size_t j = 0; j <= length; j++) row[j] = j;

    for (; *a; a++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (*a != b[j - 1]);
            diagonal = row[j];
            row[j] = min_size(replaced, min_size(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

void suggestion_consider(Suggestion *best, const char *typed, const char *name) {
    size_t distance = edit_distance(typed, name);
    bool is_close = distance <= TYPO_EDITS_MAX && distance < strlen(name) / 2 + 1;
    if (is_close && (!best->name || distance < best->distance))
        *best = (Suggestion){name, distance};
}
