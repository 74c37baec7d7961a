/* tokenizer.h: BPE from a tokenizer.json or a GGUF file, with the ids that `tokenizers` gives.
 * Its memory follows from the vocabulary size alone, so a plan never reads the file. */
#ifndef SNUG_TEXT_TOKENIZER_H
#define SNUG_TEXT_TOKENIZER_H

#include "base/arena.h"
#include "base/text.h"

/* No token's bytes are longer; a file with one is refused. */
#define TOKEN_BYTES_MAX 2048

typedef struct Tokenizer Tokenizer;

typedef struct Tokens {
    const uint32_t *ids;
    uint32_t count;
} Tokens;

/* `vocab_size` is the model's. NULL while the arena is measuring. */
Tokenizer *tokenizer_layout(Arena *arena, uint32_t vocab_size);

/* The workspace that loading needs. Nothing in it is used afterwards. */
size_t tokenizer_load_workspace_bytes(uint32_t vocab_size);

bool tokenizer_load(Tokenizer *tokenizer, const char *path, Arena *workspace, Error *err);

/* Frees what the regular expression library holds. Safe on one that was never loaded. */
void tokenizer_close(Tokenizer *tokenizer);

/* `add_special` applies the file's post-processor, which usually adds a BOS. The ids go to
 * `workspace`; ERROR_NO_ROOM when it is too small. One thread at a time. */
bool tokenizer_encode(const Tokenizer *tokenizer, Text text, bool add_special, Arena *workspace,
                      Tokens *tokens, Error *err);

/* The rest may be called from any thread. */

/* What a token decodes to, which may be part of a character. Empty for an id that has no entry. */
Text tokenizer_bytes(const Tokenizer *tokenizer, uint32_t id);

bool tokenizer_is_special(const Tokenizer *tokenizer, uint32_t id);

/* Whether the token at `position` is one that `add_special` puts before or after a text. */
bool tokenizer_is_affix(const Tokenizer *tokenizer, Tokens tokens, uint32_t position);

/* Whether decoding drops one space at the very start of a text, as SentencePiece models do. */
bool tokenizer_strips_first_space(const Tokenizer *tokenizer);

/* The id of an added token, such as "<|im_end|>". */
bool tokenizer_find_added(const Tokenizer *tokenizer, Text content, uint32_t *id);

#endif
