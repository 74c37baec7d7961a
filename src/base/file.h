/* file.h: paths, and reading files with errors that name them. */
#ifndef SNUG_BASE_FILE_H
#define SNUG_BASE_FILE_H

#include "base/arena.h"
#include "base/text.h"

typedef struct Path {
    char text[4096];
} Path;

bool path_format(Path *path, Error *err, const char *format, ...) PRINTF_LIKE(3);

/* Joins two parts of a path, and expands a leading "~". */
bool path_expand(Path *path, const char *start, const char *rest, Error *err);

bool file_exists(const char *path);
bool folder_exists(const char *path);

/* Fails for a link that leads nowhere, which must not pass for a file that was never there. */
bool file_check_link(const char *path, Error *err);

#define LFS_POINTER_START "version https://git-lfs"

/* Whether a file that starts so is what a clone without Git LFS leaves in place of a large one. */
static inline bool file_is_lfs_pointer(Text start) {
    return text_starts_with(start, text_of(LFS_POINTER_START));
}

/* Exactly `bytes` from `offset`. `path` is for the message. */
bool file_read_at(int descriptor, const char *path, uint64_t offset, size_t bytes, void *out,
                  Error *err);

/* A whole regular file, followed by a NUL. It goes to `arena`, or to the heap when that is NULL
 * (start-up only; see file_free). One larger than `bytes_max` or the arena is ERROR_NO_ROOM. */
bool file_read(const char *path, size_t bytes_max, Arena *arena, Text *contents, Error *err);
void file_free(Text contents);

#endif
