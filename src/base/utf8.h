/* utf8.h: decoding and encoding single characters. */
#ifndef SNUG_BASE_UTF8_H
#define SNUG_BASE_UTF8_H

#include <stdint.h>

#include "base/buffer.h"

#define UTF8_BYTES_MAX 4
#define UTF8_REPLACEMENT "\xEF\xBF\xBD"

typedef enum Utf8Status {
    UTF8_VALID,
    UTF8_INVALID,    /* `length` bytes stand for one U+FFFD, as in Python and Rust. */
    UTF8_UNFINISHED, /* The text ends inside what may still become a character. */
} Utf8Status;

typedef struct Utf8Char {
    Utf8Status status;
    uint32_t code;
    uint32_t length; /* At least 1. */
} Utf8Char;

/* The first character of a text that is not empty. */
Utf8Char utf8_decode(Text text);

/* Returns the bytes written. */
size_t utf8_encode(uint32_t code, char out[UTF8_BYTES_MAX]);

void utf8_append(Buffer *out, uint32_t code);

bool utf8_is_valid(Text text);

/* Characters in valid text. */
size_t utf8_count(Text text);

/* Takes the byte-order mark, if any, off the start of a file. One of UTF-16 is an error. */
bool utf8_skip_mark(Text *start, Error *err);

#endif
