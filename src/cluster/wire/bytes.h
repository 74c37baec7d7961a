/* bytes.h: the fields of a message, little-endian, in fixed storage.
 * Running past the end is remembered and yields zeros, so callers check once, at the end. */
#ifndef SNUG_CLUSTER_WIRE_BYTES_H
#define SNUG_CLUSTER_WIRE_BYTES_H

#include <stdint.h>

#include "base/text.h"

/* With no `data` it only counts, which gives the size of the largest message of a kind. */
typedef struct WireWriter {
    char *data;
    size_t capacity;
    size_t length;
    bool overflowed;
} WireWriter;

void wire_put_bytes(WireWriter *writer, const void *bytes, size_t count);
void wire_put_u32(WireWriter *writer, uint32_t value);
void wire_put_u64(WireWriter *writer, uint64_t value);
void wire_put_float(WireWriter *writer, float value);
void wire_put_text(WireWriter *writer, Text text);

typedef struct WireReader {
    Text rest;
    bool failed;
} WireReader;

/* In place, so not aligned. Empty after a failure. */
Text wire_get_bytes(WireReader *reader, size_t count);
uint32_t wire_get_u32(WireReader *reader);
uint64_t wire_get_u64(WireReader *reader);
float wire_get_float(WireReader *reader);

/* These two fail on a value, or a length, over `most`. */
uint32_t wire_get_at_most(WireReader *reader, uint32_t most);
Text wire_get_text(WireReader *reader, uint32_t most);

/* Copies `count` values out, and fails unless each is below `bound`. */
void wire_get_indices(WireReader *reader, uint32_t *indices, uint32_t count, uint32_t bound);

static inline bool wire_read_whole(const WireReader *reader) {
    return !reader->failed && reader->rest.length == 0;
}

#endif
