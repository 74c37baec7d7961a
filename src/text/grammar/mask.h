/* mask.h: a set of tokens, as a bit for each. Bits past the vocabulary are clear. */
#ifndef SNUG_TEXT_GRAMMAR_MASK_H
#define SNUG_TEXT_GRAMMAR_MASK_H

#include "base/size.h"

#define MASK_WORD_TOKENS 64

static inline uint32_t mask_words(uint32_t vocab_size) {
    return (uint32_t)divide_up(vocab_size, MASK_WORD_TOKENS);
}

static inline bool mask_has(const uint64_t *mask, uint32_t token) {
    return mask[token / MASK_WORD_TOKENS] >> token % MASK_WORD_TOKENS & 1;
}

static inline void mask_add(uint64_t *mask, uint32_t token) {
    mask[token / MASK_WORD_TOKENS] |= (uint64_t)1 << token % MASK_WORD_TOKENS;
}

static inline void mask_remove(uint64_t *mask, uint32_t token) {
    mask[token / MASK_WORD_TOKENS] &= ~((uint64_t)1 << token % MASK_WORD_TOKENS);
}

#endif
