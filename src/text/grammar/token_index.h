/* token_index.h: a vocabulary, arranged so that a mask takes little work. */
#ifndef SNUG_TEXT_GRAMMAR_TOKEN_INDEX_H
#define SNUG_TEXT_GRAMMAR_TOKEN_INDEX_H

#include "text/tokenizer.h"

#define PLAIN_BYTES_MAX 32

typedef enum TokenGroup {
    GROUP_PLAIN, /* Short, and of whole characters that a JSON string holds as they are. */
    GROUP_OTHER,
    GROUP_SPECIAL,
    GROUP_COUNT,
} TokenGroup;

/* A group is sorted by bytes, so it is a trie without the nodes. */
typedef struct IndexEntry {
    uint32_t token;
    uint32_t skip;      /* The next entry with a lower `shared`. */
    uint16_t shared;    /* Bytes in common with the entry before. */
    uint8_t bytes_left; /* After those, up to UINT8_MAX. */
    uint8_t branch[5];  /* The first of them, which spare most looks at the text. */
} IndexEntry;

typedef struct TokenIndex {
    const Tokenizer *tokenizer; /* NULL until it is built. */
    uint32_t vocab_size;
    uint32_t mask_words;

    IndexEntry *entries;
    uint32_t group_starts[GROUP_COUNT + 1];
    uint32_t longest; /* In bytes. */
    uint64_t *plain_masks;
} TokenIndex;

TokenIndex token_index_layout(Arena *arena, uint32_t vocab_size);
void token_index_build(TokenIndex *index, const Tokenizer *tokenizer);

static inline uint8_t token_index_byte(const TokenIndex *index, const IndexEntry *entry,
                                       uint32_t at) {
    return at - entry->shared < sizeof entry->branch
               ? entry->branch[at - entry->shared]
               : (uint8_t)tokenizer_bytes(index->tokenizer, entry->token).data[at];
}

static inline uint32_t token_index_length(const TokenIndex *index, const IndexEntry *entry) {
    return entry->bytes_left < UINT8_MAX
               ? (uint32_t)entry->shared + entry->bytes_left
               : (uint32_t)tokenizer_bytes(index->tokenizer, entry->token).length;
}

/* The entry after one of which `taken` bytes were read, less those that share the refused one. */
static inline uint32_t token_index_next(const TokenIndex *index, uint32_t entry, uint32_t end,
                                        uint32_t taken) {
    for (entry++; entry < end && index->entries[entry].shared > taken;)
        entry = index->entries[entry].skip;
    return entry;
}

/* The plain tokens of up to so many characters. */
const uint64_t *token_index_plain(const TokenIndex *index, uint32_t characters);

#endif
