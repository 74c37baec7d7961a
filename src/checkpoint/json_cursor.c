#include "checkpoint/json_cursor.h"

#include <ctype.h>

#include "base/json.h"

#define DEPTH_MAX 64

static void stop(JsonCursor *cursor, const char *expected) {
    if (!cursor->expected) cursor->expected = expected;
}

/* NUL at the end of the text, and after a mistake. */
static unsigned char current(const JsonCursor *cursor) {
    if (cursor->expected || cursor->position >= cursor->text.length) return '\0';
    return (unsigned char)cursor->text.data[cursor->position];
}

static unsigned char skip_space(JsonCursor *cursor) {
    unsigned char c = current(cursor);
    while (c == ' ' || c == '\n' || c == '\r' || c == '\t') {
        cursor->position++;
        c = current(cursor);
    }
    return c;
}

static bool accept(JsonCursor *cursor, unsigned char wanted) {
    if (skip_space(cursor) != wanted) return false;

    cursor->position++;
    return true;
}

void cursor_enter_object(JsonCursor *cursor) {
    if (!accept(cursor, '{')) stop(cursor, "an object");
    cursor->just_entered = true;
}

void cursor_enter_array(JsonCursor *cursor) {
    if (!accept(cursor, '[')) stop(cursor, "an array");
    cursor->just_entered = true;
}

static bool next_in(JsonCursor *cursor, unsigned char closer) {
    bool is_first = cursor->just_entered;
    cursor->just_entered = false;
    if (accept(cursor, closer)) return false;

    if (!is_first && !accept(cursor, ',')) stop(cursor, "a comma or a closing bracket");
    return !cursor->expected;
}

bool cursor_next_item(JsonCursor *cursor) {
    return next_in(cursor, ']');
}

bool cursor_next_member(JsonCursor *cursor, JsonName *key) {
    if (!next_in(cursor, '}')) return false;

    cursor_read_name(cursor, key);
    if (!accept(cursor, ':')) stop(cursor, "a colon");
    return !cursor->expected;
}

/* Steps past a string and returns it, quotes included. Plain means ASCII with no escapes. */
static Text scan_string(JsonCursor *cursor, bool *is_plain) {
    skip_space(cursor);
    size_t start = cursor->position;
    if (!accept(cursor, '"')) stop(cursor, "a string");

    *is_plain = true;
    for (unsigned char c = current(cursor); c != '"' && c >= ' '; c = current(cursor)) {
        if (c == '\\' || c >= 0x80) *is_plain = false;
        cursor->position = min_size(cursor->position + (c == '\\' ? 2 : 1), cursor->text.length);
    }

    if (current(cursor) == '"')
        cursor->position++;
    else
        stop(cursor, "the end of a string");
    return (Text){cursor->text.data + start, cursor->position - start};
}

static void copy_name(JsonName *name, Text text) {
    memcpy(name->text, text.data, text.length);
    name->text[text.length] = '\0';
}

/* Escapes and UTF-8 are rare in names, so they are left to jansson. */
static void decode_name(JsonCursor *cursor, Text quoted, JsonName *name) {
    Error ignored;
    json_t *string = json_parse(quoted, NULL, &ignored);
    Text text = json_text(string);

    if (string && strlen(text.data) == text.length)
        copy_name(name, text);
    else
        stop(cursor, "a name in UTF-8");
    json_decref(string);
}

void cursor_read_name(JsonCursor *cursor, JsonName *name) {
    name->text[0] = '\0';

    bool is_plain;
    Text quoted = scan_string(cursor, &is_plain);
    if (quoted.length > sizeof name->text) stop(cursor, "a shorter name");
    if (cursor->expected) return;

    if (is_plain)
        copy_name(name, (Text){quoted.data + 1, quoted.length - 2});
    else
        decode_name(cursor, quoted, name);
}

uint64_t cursor_read_count(JsonCursor *cursor) {
    if (!isdigit(skip_space(cursor))) stop(cursor, "a whole number");

    uint64_t count = 0;
    for (; isdigit(current(cursor)); cursor->position++) {
        if (__builtin_mul_overflow(count, 10, &count) ||
            __builtin_add_overflow(count, current(cursor) - '0', &count)) {
            stop(cursor, "a smaller number");
            return 0;
        }
    }
    return count;
}

/* A number, true, false or null, or Python's NaN. Its spelling matters to nobody. */
static void skip_word(JsonCursor *cursor) {
    size_t start = cursor->position;
    for (unsigned char c = current(cursor); isalnum(c) || c == '+' || c == '-' || c == '.';
         c = current(cursor))
        cursor->position++;

    if (cursor->position == start) stop(cursor, "a value");
}

static void skip_nested(JsonCursor *cursor, int depth) {
    if (depth > DEPTH_MAX) stop(cursor, "less nesting");

    bool is_plain;
    switch (skip_space(cursor)) {
    case '"': scan_string(cursor, &is_plain); break;

    case '[':
        cursor_enter_array(cursor);
        while (cursor_next_item(cursor)) skip_nested(cursor, depth + 1);
        break;

    case '{':
        cursor_enter_object(cursor);
        while (next_in(cursor, '}')) {
            scan_string(cursor, &is_plain);
            if (!accept(cursor, ':')) stop(cursor, "a colon");
            skip_nested(cursor, depth + 1);
        }
        break;

    default: skip_word(cursor);
    }
}

void cursor_skip_value(JsonCursor *cursor) {
    skip_nested(cursor, 0);
}

void cursor_finish(JsonCursor *cursor) {
    skip_space(cursor);
    if (cursor->position < cursor->text.length) stop(cursor, "nothing more");
}
