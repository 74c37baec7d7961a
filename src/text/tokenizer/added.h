/* added.h: finds added tokens in a text, leftmost and then longest first. */
#ifndef SNUG_TEXT_TOKENIZER_ADDED_H
#define SNUG_TEXT_TOKENIZER_ADDED_H

#include "text/tokenizer/vocab.h"

typedef struct AddedToken {
    Text pattern; /* Not empty. */
    uint32_t id;
} AddedToken;

typedef struct AddedSet {
    AddedToken *tokens;
    size_t count;
    bool begins_with[256];
} AddedSet;

/* Once `tokens` is filled. */
void added_set_index(AddedSet *set);

/* Zero it and set the first three. */
typedef struct AddedSearch {
    const AddedSet *set;
    const Vocab *vocab;
    Text text;
    size_t scanned; /* The end of the last match. */
    size_t taken;   /* The same, with the white space that the token took. */
} AddedSearch;

/* Ordinary text, perhaps none, and the token that follows it. */
typedef struct AddedMatch {
    size_t text_start;
    size_t text_end;
    uint32_t id; /* NO_TOKEN for the text after the last token. */
} AddedMatch;

AddedMatch added_search_next(AddedSearch *search);

#endif
