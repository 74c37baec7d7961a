/* json_cursor.h: walks JSON without building a tree. The headers and index of a large model run to
 * tens of megabytes, and their trees would take seconds and ten times the memory. */
#ifndef SNUG_CHECKPOINT_JSON_CURSOR_H
#define SNUG_CHECKPOINT_JSON_CURSOR_H

#include <stdint.h>

#include "base/text.h"

/* Zero it and set `text`. After the first mistake nothing moves, so callers check once. */
typedef struct JsonCursor {
    Text text;
    size_t position;
    bool just_entered;
    const char *expected; /* NULL, or what should have been at `position`. */
} JsonCursor;

/* A key or a string: UTF-8, with no NUL inside. */
typedef struct JsonName {
    char text[1024];
} JsonName;

void cursor_enter_object(JsonCursor *cursor);
void cursor_enter_array(JsonCursor *cursor);

/* These stop before the next value. False at the container's end, which they step past. */
bool cursor_next_member(JsonCursor *cursor, JsonName *key);
bool cursor_next_item(JsonCursor *cursor);

void cursor_read_name(JsonCursor *cursor, JsonName *name);
uint64_t cursor_read_count(JsonCursor *cursor);
void cursor_skip_value(JsonCursor *cursor);

/* Only white space may be left. */
void cursor_finish(JsonCursor *cursor);

#endif
