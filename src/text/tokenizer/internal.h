/* internal.h: what a Tokenizer holds. */
#ifndef SNUG_TEXT_TOKENIZER_INTERNAL_H
#define SNUG_TEXT_TOKENIZER_INTERNAL_H

#include "text/tokenizer.h"
#include "text/tokenizer/added.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/decoder.h"
#include "text/tokenizer/post_processor.h"
#include "text/tokenizer/steps.h"

struct Tokenizer {
    uint32_t vocab_size; /* The model's. */
    uint32_t id_capacity;
    Arena memory; /* The file decides how it is shared between merges and text. */
    Arena matcher_memory;

    Vocab vocab;
    Decoder decoder;

    /* In the order that a text meets them. */
    AddedSet raw_added;
    Steps normalizer;
    AddedSet normalized_added;
    Steps pre_tokenizer;
    Bpe bpe;
    PostProcessor post_processor;
};

#endif
