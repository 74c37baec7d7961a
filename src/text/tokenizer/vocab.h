/* vocab.h: every token, by id and by its spelling in the file. */
#ifndef SNUG_TEXT_TOKENIZER_VOCAB_H
#define SNUG_TEXT_TOKENIZER_VOCAB_H

#include "base/buffer.h"
#include "text/tokenizer.h"
#include "text/tokenizer/slots.h"

#define NO_TOKEN SLOT_EMPTY

/* A byte-level file spells a byte in up to two. */
#define SPELLING_BYTES_MAX ((size_t)2 * TOKEN_BYTES_MAX)

typedef struct VocabEntry {
    uint32_t spelling_offset;
    uint32_t bytes_offset;
    uint16_t spelling_length;
    uint16_t bytes_length;

    bool in_model : 1; /* BPE can produce it. */
    bool added : 1;
    bool special : 1;
    bool normalized : 1;
    bool single_word : 1;
    bool lstrip : 1;
    bool rstrip : 1;
} VocabEntry;

typedef struct Vocab {
    VocabEntry *entries;
    uint32_t capacity;
    Slots by_spelling;
    Buffer text;
} Vocab;

/* The error for any part of a tokenizer that outgrows its memory. */
static inline bool vocab_does_not_fit(Error *err) {
    return fail_as(err, ERROR_NO_ROOM,
                   "the tokenizer is larger than the model's vocab_size leaves room for; check "
                   "that it and config.json come from the same model");
}

static inline bool vocab_token_too_long(uint32_t id, Error *err) {
    return fail(err, "token %u is longer than the limit of %d bytes; use a tokenizer without it",
                id, TOKEN_BYTES_MAX);
}

/* For ids below `capacity`. Takes all that is left of `memory`, for the tokens' text. */
bool vocab_take(Vocab *vocab, Arena *memory, uint32_t capacity, Error *err);

/* The caller then marks the entry as in the model or added. */
bool vocab_insert(Vocab *vocab, Text spelling, uint32_t id, Error *err);

/* Sets what a token decodes to. */
bool vocab_set_bytes(Vocab *vocab, uint32_t id, Text bytes, Error *err);

/* Copies a text to where it lasts as long as the vocabulary. */
bool vocab_keep(Vocab *vocab, Text text, Text *kept, Error *err);

/* These give NO_TOKEN for a spelling that is not there. */
uint32_t vocab_find(const Vocab *vocab, Text spelling);
uint32_t vocab_find_in_model(const Vocab *vocab, Text spelling);

Text vocab_spelling(const Vocab *vocab, uint32_t id);
Text vocab_bytes(const Vocab *vocab, uint32_t id);

#endif
