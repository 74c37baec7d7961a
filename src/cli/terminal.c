#include "cli/terminal.h"

#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

/* Without colour, the glyph alone tells the parts apart. */
static const struct {
    const char *colour;
    const char *glyph;
} part_styles[PART_COUNT] = {
    [PART_WEIGHTS] = {"34", "#"},  [PART_KV_CACHE] = {"32", "="}, [PART_SCRATCH] = {"33", "+"},
    [PART_REQUESTS] = {"35", "~"}, [PART_RUNTIME] = {"36", ":"},
};

Terminal terminal_on(FILE *out) {
    const char *no_colour = getenv("NO_COLOR");
    return (Terminal){out, isatty(fileno(out)) && !(no_colour && *no_colour)};
}

void paint(const Terminal *terminal, const char *style, const char *text) {
    if (terminal->coloured)
        fprintf(terminal->out, "\033[%sm%s\033[0m", style, text);
    else
        fputs(text, terminal->out);
}

void paint_part(const Terminal *terminal, Part part) {
    paint(terminal, part_styles[part].colour, terminal->coloured ? "█" : part_styles[part].glyph);
}

void paint_bar(const Terminal *terminal, const Demand *demand, size_t limit, int cells) {
    double cells_per_byte = cells / (double)max_size(demand->total, limit);
    double reached = 0;
    int cell = 0;

    for (Part part = 0; part < PART_COUNT; part++) {
        reached += (double)demand->bytes[part] * cells_per_byte;
        for (; cell < cells && cell < reached - 0.5; cell++) paint_part(terminal, part);
    }
    for (; cell < cells; cell++) paint(terminal, FAINT, terminal->coloured ? "░" : ".");
}

static bool needs_quotes(Text text) {
    for (size_t i = 0; i < text.length; i++)
        if (!isalnum((unsigned char)text.data[i]) && !strchr("_-./@:+,", text.data[i])) return true;
    return text.length == 0;
}

void print_quoted_text(FILE *out, Text text) {
    if (!needs_quotes(text)) {
        fwrite(text.data, 1, text.length, out);
        return;
    }

    fputc('\'', out);
    for (const char *c = text.data; c < text.data + text.length; c++) {
        if (*c == '\'')
            fputs("'\\''", out);
        else
            fputc((unsigned char)*c < ' ' ? '?' : *c, out);
    }
    fputc('\'', out);
}

void print_quoted(FILE *out, const char *word) {
    print_quoted_text(out, text_of(word));
}
