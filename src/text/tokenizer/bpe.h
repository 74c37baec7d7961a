/* bpe.h: the file's "model", which turns one word into ids. */
#ifndef SNUG_TEXT_TOKENIZER_BPE_H
#define SNUG_TEXT_TOKENIZER_BPE_H

#include "base/json.h"
#include "text/tokenizer/byte_level.h"
#include "text/tokenizer/merges.h"
#include "text/tokenizer/vocab.h"

typedef struct Bpe {
    Merges merges;
    bool ignore_merges; /* A word that is a token skips the merges. */
    bool byte_fallback;
    bool fuse_unknown;

    bool names_unknown;
    uint32_t unknown_id; /* NO_TOKEN when the vocabulary lacks the token that the file names. */

    uint32_t character_ids[BYTE_LEVEL_CODE_END]; /* Saves hashing the commonest characters. */
    uint32_t byte_ids[256];                      /* Of "<0x00>" to "<0xFF>". */
} Bpe;

bool bpe_read_settings(Bpe *bpe, const json_t *model, Error *err);

/* Once the vocabulary is read. */
bool bpe_find_base_tokens(Bpe *bpe, const json_t *model, const Vocab *vocab, Error *err);

/* Appends to the room's ids. */
bool bpe_encode(const Bpe *bpe, const Vocab *vocab, Text word, Room *room, Error *err);

#endif
