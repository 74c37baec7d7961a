/* recipe.h: GGUF only names a pre-tokenizer. These are the settings that the names stand for. */
#ifndef SNUG_TEXT_TOKENIZER_GGUF_RECIPE_H
#define SNUG_TEXT_TOKENIZER_GGUF_RECIPE_H

#include "base/json.h"

typedef struct Recipe {
    const char *names[4];
    const char *splits[3]; /* Regular expressions, in the order that they cut a text. */
    bool is_sentencepiece;
    bool composes; /* To Unicode's NFC. */
    bool ignores_merges;
    bool adds_bos; /* Unless the file says. */
} Recipe;

/* NULL, with the reason, for a name that snug does not know. */
const Recipe *recipe_find(Text model, Text pre, Error *err);

/* As tokenizer.json would have them, in `workspace`. NULL on a fault. */
const json_t *recipe_settings(const Recipe *recipe, bool adds_space, Arena *workspace, Error *err);

#endif
