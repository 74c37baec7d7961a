/* json_writer.h: writes compact JSON into a Buffer, without building a tree.
 * `key` names the member inside an object, and is NULL inside an array or at the top. */
#ifndef SNUG_BASE_JSON_WRITER_H
#define SNUG_BASE_JSON_WRITER_H

#include <stdint.h>

#include "base/buffer.h"

/* The buffer may be drained between calls, so a document can be longer than it. */
typedef struct JsonWriter {
    Buffer *out;
    bool needs_comma;
} JsonWriter;

void json_begin_object(JsonWriter *writer, const char *key);
void json_end_object(JsonWriter *writer);
void json_begin_array(JsonWriter *writer, const char *key);
void json_end_array(JsonWriter *writer);

/* For a key that is data. Write its value next, with a NULL key. */
void json_put_key(JsonWriter *writer, Text key);

void json_put_null(JsonWriter *writer, const char *key);
void json_put_bool(JsonWriter *writer, const char *key, bool value);
void json_put_int(JsonWriter *writer, const char *key, int64_t value);
void json_put_size(JsonWriter *writer, const char *key, size_t value);

/* Enough digits to give back the same float. One that is not finite becomes null. */
void json_put_float(JsonWriter *writer, const char *key, float value);

/* Bytes that are not UTF-8 become U+FFFD. A NULL string becomes null. */
void json_put_text(JsonWriter *writer, const char *key, Text value);
void json_put_string(JsonWriter *writer, const char *key, const char *value);

/* A string written in pieces of whole characters. A byte of input takes at most six of output. */
void json_begin_string(JsonWriter *writer, const char *key);
void json_continue_string(JsonWriter *writer, Text piece);
void json_end_string(JsonWriter *writer);

#endif
