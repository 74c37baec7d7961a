#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

Buffer buffer_over(char *storage, size_t capacity) {
    CHECK(capacity > 0);
    storage[0] = '\0';
    return (Buffer){.data = storage, .capacity = capacity};
}

void buffer_clear(Buffer *buffer) {
    *buffer = buffer_over(buffer->data, buffer->capacity);
}

void buffer_add(Buffer *buffer, Text text) {
    if (text.length >= buffer->capacity - buffer->length) buffer->overflowed = true;
    if (buffer->overflowed || text.length == 0) return;

    memcpy(buffer->data + buffer->length, text.data, text.length);
    buffer->length += text.length;
    buffer->data[buffer->length] = '\0';
}

void buffer_add_string(Buffer *buffer, const char *string) {
    buffer_add(buffer, text_of(string));
}

void buffer_add_char(Buffer *buffer, char c) {
    buffer_add(buffer, (Text){&c, 1});
}

void buffer_format(Buffer *buffer, const char *format, ...) {
    if (buffer->overflowed) return;
    size_t room = buffer->capacity - buffer->length;

    va_list arguments;
    va_start(arguments, format);
    int written = vsnprintf(buffer->data + buffer->length, room, format, arguments);
    va_end(arguments);

    if (written < 0 || (size_t)written >= room)
        buffer->overflowed = true;
    else
        buffer->length += (size_t)written;
    buffer->data[buffer->length] = '\0';
}
