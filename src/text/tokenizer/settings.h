/* settings.h: what the readers of a tokenizer.json's sections share. */
#ifndef SNUG_TEXT_TOKENIZER_SETTINGS_H
#define SNUG_TEXT_TOKENIZER_SETTINGS_H

#include "base/json.h"

/* Sets the error for something that we do not implement, and returns false. */
static inline bool settings_refuse(const char *what, const char *name, Error *err) {
    return fail(err,
                "%s '%.200s' is not supported; choose a model whose tokenizer is listed in "
                "docs/tokenizers.md",
                what, name);
}

typedef bool (*PartReader)(void *context, const char *type, const json_t *part, Error *err);

/* Calls `read` on each part of a section in order, opening a Sequence by its `list_key`.
 * A NULL section has no parts. */
bool settings_each_part(const json_t *section, const char *list_key, PartReader read, void *context,
                        Error *err);

/* Copies a string that must be there to `memory`. */
bool settings_keep_text(const json_t *part, const char *key, Arena *memory, Text *kept, Error *err);

/* Sets *index to the place in `names` of a member, if it is there. */
bool settings_read_choice(const json_t *part, const char *key, const char *const *names,
                          size_t name_count, size_t *index, Error *err);

typedef enum PrependScheme {
    PREPEND_ALWAYS,
    PREPEND_FIRST,
    PREPEND_NEVER,
} PrependScheme;

/* Metaspace is both a pre-tokenizer and a decoder. */
typedef struct Metaspace {
    Text replacement;
    PrependScheme scheme;
    bool split;
} Metaspace;

bool settings_read_metaspace(const json_t *part, Arena *memory, Metaspace *metaspace, Error *err);

#endif
