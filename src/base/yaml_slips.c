#include "base/yaml_slips.h"

#include <ctype.h>

#include "base/scan.h"

#define LINES_BACK_MAX 2

/* As in "port:8000", which YAML reads as one word. */
static bool lacks_space_after_key(Text words) {
    size_t length = 0;
    while (length < words.length && (isalnum((unsigned char)words.data[length]) ||
                                     words.data[length] == '-' || words.data[length] == '_'))
        length++;

    Text rest = text_after(words, length);
    return length > 0 && rest.length > 1 && rest.data[0] == ':' &&
           !isspace((unsigned char)rest.data[1]);
}

static const char *slip_in(Text line) {
    Text words = text_trim_blanks(line);
    if (words.length == 0 || words.data[0] == '#') return NULL;

    if (memchr(line.data, '\t', (size_t)(words.data - line.data)))
        return "the line is indented with a tab; indent with spaces";
    if (text_starts_with(words, text_of("```")))
        return "the line is a Markdown code fence; remove it, and the one at the end";
    if (text_contains(words, NO_BREAK_SPACE))
        return "the line has a no-break space, as text from a web page does; type its spaces again";
    if (text_contains(words, ":\\") && text_contains(words, "\""))
        return "a backslash is special inside double quotes; use single quotes";
    return lacks_space_after_key(words) ? "the colon needs a space after it" : NULL;
}

const char *yaml_slip_near(Text text, size_t *line) {
    for (size_t number = 1; number <= *line && text.length > 0; number++) {
        const char *end = memchr(text.data, '\n', text.length);
        Text current = text_take(&text, end ? (size_t)(end - text.data) + 1 : text.length);

        const char *slip = number + LINES_BACK_MAX >= *line ? slip_in(current) : NULL;
        if (!slip) continue;

        *line = number;
        return slip;
    }
    return NULL;
}
