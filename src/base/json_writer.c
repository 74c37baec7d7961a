#include "base/json_writer.h"

#include <inttypes.h>
#include <math.h>

#include "base/utf8.h"

static void begin_value(JsonWriter *writer, const char *key) {
    if (key) json_put_key(writer, text_of(key));
    if (writer->needs_comma) buffer_add_char(writer->out, ',');
    writer->needs_comma = true;
}

static void open_container(JsonWriter *writer, const char *key, char bracket) {
    begin_value(writer, key);
    buffer_add_char(writer->out, bracket);
    writer->needs_comma = false;
}

static void close_container(JsonWriter *writer, char bracket) {
    buffer_add_char(writer->out, bracket);
    writer->needs_comma = true;
}

void json_begin_object(JsonWriter *writer, const char *key) {
    open_container(writer, key, '{');
}

void json_end_object(JsonWriter *writer) {
    close_container(writer, '}');
}

void json_begin_array(JsonWriter *writer, const char *key) {
    open_container(writer, key, '[');
}

void json_end_array(JsonWriter *writer) {
    close_container(writer, ']');
}

void json_put_key(JsonWriter *writer, Text key) {
    buffer_add_string(writer->out, writer->needs_comma ? ",\"" : "\"");
    json_continue_string(writer, key);
    buffer_add_string(writer->out, "\":");
    writer->needs_comma = false;
}

void json_put_null(JsonWriter *writer, const char *key) {
    begin_value(writer, key);
    buffer_add_string(writer->out, "null");
}

void json_put_bool(JsonWriter *writer, const char *key, bool value) {
    begin_value(writer, key);
    buffer_add_string(writer->out, value ? "true" : "false");
}

void json_put_int(JsonWriter *writer, const char *key, int64_t value) {
    begin_value(writer, key);
    buffer_format(writer->out, "%" PRId64, value);
}

void json_put_size(JsonWriter *writer, const char *key, size_t value) {
    begin_value(writer, key);
    buffer_format(writer->out, "%zu", value);
}

void json_put_float(JsonWriter *writer, const char *key, float value) {
    begin_value(writer, key);
    if (isfinite(value))
        buffer_format(writer->out, "%.9g", (double)value);
    else
        buffer_add_string(writer->out, "null");
}

void json_put_text(JsonWriter *writer, const char *key, Text value) {
    json_begin_string(writer, key);
    json_continue_string(writer, value);
    json_end_string(writer);
}

void json_put_string(JsonWriter *writer, const char *key, const char *value) {
    if (value)
        json_put_text(writer, key, text_of(value));
    else
        json_put_null(writer, key);
}

void json_begin_string(JsonWriter *writer, const char *key) {
    begin_value(writer, key);
    buffer_add_char(writer->out, '"');
}

static const char *short_escape(uint32_t code) {
    switch (code) {
    case '"': return "\\\"";
    case '\\': return "\\\\";
    case '\b': return "\\b";
    case '\f': return "\\f";
    case '\n': return "\\n";
    case '\r': return "\\r";
    case '\t': return "\\t";
    default: return NULL;
    }
}

void json_continue_string(JsonWriter *writer, Text piece) {
    while (piece.length > 0) {
        Utf8Char next = utf8_decode(piece);
        const char *escape = short_escape(next.code);

        if (next.status != UTF8_VALID)
            buffer_add_string(writer->out, UTF8_REPLACEMENT);
        else if (escape)
            buffer_add_string(writer->out, escape);
        else if (next.code < 0x20)
            buffer_format(writer->out, "\\u%04x", next.code);
        else
            buffer_add(writer->out, (Text){piece.data, next.length});

        piece = text_after(piece, next.length);
    }
}

void json_end_string(JsonWriter *writer) {
    buffer_add_char(writer->out, '"');
}
