/* regex_syntax.h: a file's regular expressions are written for Oniguruma, and we run PCRE2.
 * This admits the syntax that means the same to both. */
#ifndef SNUG_TEXT_TOKENIZER_REGEX_SYNTAX_H
#define SNUG_TEXT_TOKENIZER_REGEX_SYNTAX_H

#include "base/error.h"
#include "base/text.h"

/* Sets *uses_categories when the expression has a \p or a \d. */
bool regex_syntax_check(Text source, bool *uses_categories, Error *err);

#endif
