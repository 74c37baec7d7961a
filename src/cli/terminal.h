/* terminal.h: colours, quoted words and bars of memory. */
#ifndef SNUG_CLI_TERMINAL_H
#define SNUG_CLI_TERMINAL_H

#include <stdio.h>

#include "plan/demand.h"

#define BOLD "1"
#define FAINT "2"
#define BOLD_RED "1;31"
#define BOLD_GREEN "1;32"

typedef struct Terminal {
    FILE *out;
    bool coloured;
} Terminal;

/* Colours on a terminal, unless NO_COLOR. */
Terminal terminal_on(FILE *out);

void paint(const Terminal *terminal, const char *style, const char *text);

/* One cell in a part's colour or glyph. */
void paint_part(const Terminal *terminal, Part part);

/* The bar spans the limit, or the demand where that is larger. */
void paint_bar(const Terminal *terminal, const Demand *demand, size_t limit, int cells);

/* As one word that a shell reads back unchanged. */
void print_quoted(FILE *out, const char *word);
void print_quoted_text(FILE *out, Text text);

#endif
