/* gguf_reader.h: walks the head of a GGUF file, in memory or through a window onto the file.
 * After the first fault nothing moves and every value is zero, so callers check once. */
#ifndef SNUG_BASE_GGUF_READER_H
#define SNUG_BASE_GGUF_READER_H

#include "base/arena.h"
#include "base/text.h"

/* Twice the head of any real model. One is held whole for a moment, and the least plan covers it.
 */
#define GGUF_HEAD_BYTES_MAX (32 * MIB)

#define GGUF_WINDOW_BYTES (64 * KIB)

#define GGUF_GET_AGAIN "download or convert the file again"

typedef enum GgufType {
    GGUF_U8,
    GGUF_I8,
    GGUF_U16,
    GGUF_I16,
    GGUF_U32,
    GGUF_I32,
    GGUF_F32,
    GGUF_BOOL,
    GGUF_STRING,
    GGUF_ARRAY,
    GGUF_U64,
    GGUF_I64,
    GGUF_F64,
    GGUF_TYPE_COUNT,
} GgufType;

typedef struct GgufReader {
    uint64_t position;
    uint64_t size; /* Of what there is to read. */

    const char *fault; /* NULL, or what is wrong. */
    uint64_t wanted;   /* Not 0 when the fault is that `size` falls short of this. */

    int descriptor; /* -1 in memory. */
    char *storage;
    Text window;
    uint64_t window_start;
} GgufReader;

typedef struct GgufCounts {
    uint64_t tensors;
    uint64_t entries;
} GgufCounts;

/* A key of the metadata, and where its value lies. */
typedef struct GgufEntry {
    char key[128]; /* Empty for a longer one, as snug reads none such. */
    GgufType type; /* For an array, that of its items. */
    bool is_array;
    uint64_t count;
    uint64_t start;
    uint64_t end;
} GgufEntry;

GgufReader gguf_reader_over(Text head);

/* The window is taken from `workspace`. Close only a reader that opened. */
bool gguf_reader_open(GgufReader *reader, const char *path, Arena *workspace, Error *err);
void gguf_reader_close(GgufReader *reader);

bool gguf_reader_check(const GgufReader *reader, Error *err);

/* By how it starts. */
bool file_is_gguf(const char *path);

/* The magic, the version and the counts, with which a file starts. */
GgufCounts gguf_read_start(GgufReader *reader);

/* Steps over the whole entry. Set `position` to its `start` to read the value. */
GgufEntry gguf_read_entry(GgufReader *reader);

static inline bool gguf_is_integer(GgufType type) {
    return type <= GGUF_I32 || type == GGUF_U64 || type == GGUF_I64;
}

/* For an integer type or GGUF_BOOL. A U64 from 2^63 on comes out negative. */
int64_t gguf_read_integer(GgufReader *reader, GgufType type);
double gguf_read_real(GgufReader *reader, GgufType type);

/* From a file, it must fit in the window, and lasts until the next call. */
Text gguf_read_string(GgufReader *reader);

#endif
