/* sse.h: the framing of server-sent events. */
#ifndef SNUG_SERVER_SSE_H
#define SNUG_SERVER_SSE_H

#include "base/json_writer.h"

static inline void sse_begin_data(JsonWriter *json) {
    buffer_add_string(json->out, "data: ");
    json->needs_comma = false;
}

static inline void sse_end_data(JsonWriter *json) {
    buffer_add_string(json->out, "\n\n");
}

/* A named event, whose data is an object that repeats the name as its "type". */
static inline void sse_begin_event(JsonWriter *json, const char *type) {
    buffer_format(json->out, "event: %s\n", type);
    sse_begin_data(json);
    json_begin_object(json, NULL);
    json_put_string(json, "type", type);
}

static inline void sse_end_event(JsonWriter *json) {
    json_end_object(json);
    sse_end_data(json);
}

/* Clients pass over it, and proxies see a connection that is alive. */
#define SSE_COMMENT ": keep-alive\n\n"

static inline void sse_write_comment(JsonWriter *json) {
    buffer_add_string(json->out, SSE_COMMENT);
}

#endif
