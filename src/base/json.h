/* json.h: jansson, inside an arena and tolerant of JSON as it is really written. */
#ifndef SNUG_BASE_JSON_H
#define SNUG_BASE_JSON_H

#include <jansson.h>

#include "base/arena.h"
#include "base/text.h"

/* Parses into `arena`, or onto the heap when it is NULL (start-up only; json_decref the result).
 * A tree in an arena goes with the arena: never json_decref it, and change it only inside
 * json_with_arena. Returns NULL with ERROR_NO_ROOM when the arena is too small.
 *
 * Beyond strict JSON it takes a byte-order mark, lone surrogates (read as U+FFFD), integers past
 * 64 bits (as reals), NaN (as null) and Infinity (as 1e308). Strings may hold NULs. */
json_t *json_parse(Text text, Arena *arena, Error *err);

/* Runs `work` with this thread's jansson allocations going to `arena`. If the arena runs out,
 * `work` is abandoned where it stands and the result is ERROR_NO_ROOM. Calls may nest. */
bool json_with_arena(Arena *arena, bool (*work)(void *context, Error *err), void *context,
                     Error *err);

/* NULL when the member is absent or null, or when `object` is not an object. */
json_t *json_member(const json_t *object, const char *key);

/* Empty for anything but a string. */
Text json_text(const json_t *string);

/* Likewise, for a member that may be absent. */
static inline Text json_member_text(const json_t *object, const char *key) {
    return json_text(json_member(object, key));
}

/* "a string", "an array" and so on, for messages. */
const char *json_kind(const json_t *value);

/* Typed members. One that is absent or null leaves *out as it was, so set the default first.
 * One of the wrong type or out of range is an error that names the key. */
bool json_read_bool(const json_t *object, const char *key, bool *out, Error *err);
bool json_read_string(const json_t *object, const char *key, const char **out, Error *err);
bool json_read_u32(const json_t *object, const char *key, uint32_t low, uint32_t high,
                   uint32_t *out, Error *err);
bool json_read_float(const json_t *object, const char *key, double low, double high, float *out,
                     Error *err);

#endif
