/* json_stream.h: reads a JSON file through a small window.
 * As a tree, a tokenizer.json would take several times its tens of megabytes. */
#ifndef SNUG_TEXT_TOKENIZER_JSON_STREAM_H
#define SNUG_TEXT_TOKENIZER_JSON_STREAM_H

#include "base/arena.h"
#include "base/buffer.h"

#define JSON_STREAM_WINDOW_BYTES (64 * KIB)

/* The first problem sticks: reads after it find nothing, so callers check once an item. */
typedef struct JsonStream {
    int descriptor;
    char *window;
    uint64_t window_offset;
    size_t window_length;
    size_t position; /* In the window. */

    Buffer *echo; /* When set, gets what is read, less the white space. */

    const char *problem;
    uint64_t problem_offset;
} JsonStream;

/* `window` has JSON_STREAM_WINDOW_BYTES. Passes over a byte-order mark. */
bool json_stream_open(JsonStream *stream, const char *path, char *window, Error *err);
void json_stream_close(JsonStream *stream);

uint64_t json_stream_offset(const JsonStream *stream);
void json_stream_seek(JsonStream *stream, uint64_t offset);

/* False, with the error set, after a problem. */
bool json_stream_check(const JsonStream *stream, Error *err);

/* The first character of the next value, or -1 at the end of the file. */
int json_stream_peek(JsonStream *stream);

/* Move to item `index` of an array or object, counting from 0. False after the last. */
bool json_stream_element(JsonStream *stream, size_t index);
bool json_stream_member(JsonStream *stream, size_t index, Buffer *key);

/* Appends to `out`, unless that is NULL. */
void json_stream_string(JsonStream *stream, Buffer *out);

uint32_t json_stream_u32(JsonStream *stream);

/* Passes over any value. Returns the items in it, if it is an array or an object. */
size_t json_stream_skip(JsonStream *stream);

void json_stream_expect_end(JsonStream *stream);

#endif
