/* text.h: a borrowed run of bytes, which may hold NULs and need not end in one. */
#ifndef SNUG_BASE_TEXT_H
#define SNUG_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

typedef struct Text {
    const char *data;
    size_t length;
} Text;

static inline Text text_of(const char *string) {
    return (Text){string, strlen(string)};
}

static inline bool text_equals(Text a, Text b) {
    return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

static inline bool text_is(Text text, const char *string) {
    return text_equals(text, text_of(string));
}

static inline bool text_starts_with(Text text, Text prefix) {
    return text.length >= prefix.length && text_equals((Text){text.data, prefix.length}, prefix);
}

static inline bool text_ends_with(Text text, Text suffix) {
    return text.length >= suffix.length &&
           text_equals((Text){text.data + text.length - suffix.length, suffix.length}, suffix);
}

static inline Text text_after(Text text, size_t skipped) {
    return (Text){text.data + skipped, text.length - skipped};
}

/* Without the spaces, tabs and line ends at either end. */
static inline Text text_trim_blanks(Text text) {
    static const char blanks[] = {' ', '\t', '\r', '\n'};

    while (text.length > 0 && memchr(blanks, text.data[0], sizeof blanks))
        text = text_after(text, 1);
    while (text.length > 0 && memchr(blanks, text.data[text.length - 1], sizeof blanks))
        text.length--;
    return text;
}

#endif
