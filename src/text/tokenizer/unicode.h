/* unicode.h: facts about characters, as tokenizers has them.
 * Its libraries and ours were built from different versions of Unicode. */
#ifndef SNUG_TEXT_TOKENIZER_UNICODE_H
#define SNUG_TEXT_TOKENIZER_UNICODE_H

#include <stdint.h>

#include "base/text.h"

/* For a character whose category our libraries may not know: an older one of the same category
 * and the same length in UTF-8. Any other character stands for itself. */
uint32_t unicode_stand_in(uint32_t code);

/* Whether normalization leaves a character alone, though utf8proc might not. */
bool unicode_is_left_alone(uint32_t code);

/* These take valid UTF-8. */

size_t unicode_leading_space_bytes(Text text);
size_t unicode_trailing_space_bytes(Text text);

/* With a character of \w. */
bool unicode_starts_with_word(Text text);
bool unicode_ends_with_word(Text text);

#endif
