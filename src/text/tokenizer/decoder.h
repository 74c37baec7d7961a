/* decoder.h: the file's "decoder", applied to each token once, while loading. */
#ifndef SNUG_TEXT_TOKENIZER_DECODER_H
#define SNUG_TEXT_TOKENIZER_DECODER_H

#include "base/json.h"
#include "text/tokenizer/vocab.h"

typedef struct Decoder {
    bool byte_level;
    Text replaced; /* Empty when nothing is. */
    Text replacement;
    bool byte_fallback;
    bool strips_first_space;
} Decoder;

/* Refuses a decoder under which a token's bytes depend on its neighbours. */
bool decoder_read(Decoder *decoder, const json_t *section, Arena *memory, Error *err);

/* Sets the bytes of token `id` to what `spelling` decodes to. */
bool decoder_set_bytes(const Decoder *decoder, Vocab *vocab, uint32_t id, Text spelling,
                       Error *err);

#endif
