/* buffer.h: appends text to fixed storage.
 * What does not fit is dropped and remembered, so callers check once, at the end. */
#ifndef SNUG_BASE_BUFFER_H
#define SNUG_BASE_BUFFER_H

#include "base/error.h"
#include "base/text.h"

typedef struct Buffer {
    char *data; /* Always ends in a NUL, which `capacity` includes. */
    size_t length;
    size_t capacity;
    bool overflowed;
} Buffer;

Buffer buffer_over(char *storage, size_t capacity);
void buffer_clear(Buffer *buffer);

void buffer_add(Buffer *buffer, Text text);
void buffer_add_string(Buffer *buffer, const char *string);
void buffer_add_char(Buffer *buffer, char c);
void buffer_format(Buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

static inline Text buffer_text(const Buffer *buffer) {
    return (Text){buffer->data, buffer->length};
}

#endif
