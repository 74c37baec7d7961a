/* gguf.h: the tokenizer and the chat template in a GGUF file's metadata. */
#ifndef SNUG_TEXT_TOKENIZER_GGUF_GGUF_H
#define SNUG_TEXT_TOKENIZER_GGUF_GGUF_H

#include "base/json.h"
#include "text/tokenizer.h"

/* Refuses, by name, a "tokenizer.ggml.model" or a "tokenizer.ggml.pre" that snug does not know. */
bool gguf_tokenizer_check(Text model, Text pre, Error *err);

/* For tokenizer_load. */
bool gguf_tokenizer_read(Tokenizer *tokenizer, const char *path, Arena *workspace, Error *err);

/* The templates and the special tokens as tokenizer_config.json would have them, in `workspace`.
 * NULL on a fault. */
json_t *gguf_tokenizer_config(const char *path, Arena *workspace, Error *err);

#endif
