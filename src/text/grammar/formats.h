/* formats.h: the values of "format", as patterns. */
#ifndef SNUG_TEXT_GRAMMAR_FORMATS_H
#define SNUG_TEXT_GRAMMAR_FORMATS_H

#include "base/text.h"

/* Every text that matches has the format. Empty for a format that any text has, and NULL for one
 * that is not known. */
const char *format_pattern(Text name);

#endif
