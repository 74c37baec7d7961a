/* post_processor.h: the file's "post_processor", which puts special tokens around a text. */
#ifndef SNUG_TEXT_TOKENIZER_POST_PROCESSOR_H
#define SNUG_TEXT_TOKENIZER_POST_PROCESSOR_H

#include "base/json.h"

#define AFFIX_IDS_MAX 16

typedef struct Affix {
    uint32_t ids[AFFIX_IDS_MAX];
    size_t count;
} Affix;

typedef struct PostProcessor {
    bool has_template;
    Affix before;
    Affix after;
} PostProcessor;

bool post_processor_read(PostProcessor *processor, const json_t *section, Error *err);

#endif
