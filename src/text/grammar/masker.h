/* masker.h: which tokens a reply may go on with. Nothing here allocates. */
#ifndef SNUG_TEXT_GRAMMAR_MASKER_H
#define SNUG_TEXT_GRAMMAR_MASKER_H

#include "text/grammar/grammar.h"
#include "text/grammar/mask.h"
#include "text/tokenizer.h"

/* One reply's place in its grammar. */
typedef struct Matcher Matcher;

/* A model's vocabulary index and its recent masks. For one thread at a time. */
typedef struct Masker Masker;

/* Copies the grammar, and starts at its beginning. NULL while the arena is measuring. */
Matcher *matcher_layout(Arena *arena, const Grammar *grammar);
const Grammar *matcher_grammar(const Matcher *matcher);

/* The last `masks_at_once` masks that it gave stay as they are. NULL while measuring. */
Masker *masker_layout(Arena *arena, uint32_t vocab_size, uint32_t masks_at_once);

/* The tokens that end a reply, in two lists. */
typedef struct EndTokens {
    Tokens of_model;
    Tokens of_request;
    bool are_put_off; /* Then they are allowed only where nothing else is. */
} EndTokens;

/* With no matcher, every token but those that end the reply. The tokenizer is the same in every
 * call, and the first with a matcher indexes it. */
const uint64_t *masker_mask(Masker *masker, const Tokenizer *tokenizer, Matcher *matcher,
                            const EndTokens *ends);

/* Moves past a token that is no end token. False, without moving, for one outside the mask. */
bool masker_advance(Masker *masker, const Tokenizer *tokenizer, Matcher *matcher, uint32_t token);

/* Whether the reply is valid as it stands. */
bool masker_may_end(Masker *masker, const Matcher *matcher);

#endif
