/* byte_level.h: GPT-2's alphabet, which gives each byte a printable character. */
#ifndef SNUG_TEXT_TOKENIZER_BYTE_LEVEL_H
#define SNUG_TEXT_TOKENIZER_BYTE_LEVEL_H

#include "base/buffer.h"

/* The alphabet's characters are all below this. */
#define BYTE_LEVEL_CODE_END 0x144

void byte_level_spell(Text bytes, Buffer *out);

/* A spelling with a character outside the alphabet stands for itself. */
void byte_level_decode(Text spelling, Buffer *out);

#endif
