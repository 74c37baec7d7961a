#include "fuzz/fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"
#include "base/poison.h"

Error fuzz_refusal;

Text fuzz_part(Text *rest) {
    const char *end = memchr(rest->data, PART_END, rest->length);
    Text part = {rest->data, end ? (size_t)(end - rest->data) : rest->length};

    *rest = text_after(*rest, part.length + (end != NULL));
    return part;
}

uint32_t fuzz_choice(Text *rest, uint32_t count) {
    if (rest->length == 0) return 0;

    uint8_t byte = (uint8_t)(rest->data[0] - '0');
    *rest = text_after(*rest, 1);
    return byte % count;
}

Arena fuzz_arena(Arena *memory, size_t bytes) {
    Error err;
    if (!memory->base) CHECK(arena_reserve(memory, bytes, &err));

    CHECK(bytes <= memory->size);
    UNPOISON(memory->base, bytes);
    return (Arena){.base = memory->base, .size = bytes};
}

Text fuzz_copy(Text text, Arena *arena) {
    char *copy = arena_try_take(arena, text.length, 1);
    CHECK(copy);
    return (Text){memcpy(copy, text.data, text.length), text.length};
}

void fuzz_touch(Text text) {
    static char sink[4096];

    for (size_t at = 0; at < text.length; at += sizeof sink) {
        memcpy(sink, text.data + at, min_size(sizeof sink, text.length - at));
        __asm__ volatile("" : : "r"(sink) : "memory");
    }
}

bool fuzz_is_json(Text text) {
    static Arena memory;
    Error err;
    Arena arena = fuzz_arena(&memory, 1 * MIB);
    if (json_parse(text, &arena, &err) || err.kind == ERROR_NO_ROOM) return true;

    /* These are JSON too, though jansson cannot hold them. */
    return strstr(err.message, "NUL byte in object key") || strstr(err.message, "number overflow");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_folder(void) {
    nftw(fuzz_folder(), remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

const char *fuzz_folder(void) {
    static Path folder;
    if (folder.text[0]) return folder.text;

    Error err;
    const char *parent = getenv("TMPDIR");
    CHECK(path_format(&folder, &err, "%s/snug-fuzz-XXXXXX", parent ? parent : "/tmp"));
    CHECK(mkdtemp(folder.text) && atexit(remove_folder) == 0);
    return folder.text;
}

Path fuzz_subfolder(const char *name) {
    Error err;
    Path path;
    CHECK(path_format(&path, &err, "%s/%s", fuzz_folder(), name) && mkdir(path.text, 0700) == 0);
    return path;
}

Path fuzz_file(const char *name, Text contents) {
    Error err;
    Path path;
    CHECK(path_format(&path, &err, "%s/%s", fuzz_folder(), name));

    if (contents.length == 0) {
        unlink(path.text);
        return path;
    }

    int file = open(path.text, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    CHECK(file >= 0 && write(file, contents.data, contents.length) == (ssize_t)contents.length);
    close(file);
    return path;
}

void fuzz_lengthen(const Path *path, uint64_t bytes) {
    struct stat status;
    if (stat(path->text, &status) == 0)
        CHECK(truncate(path->text, status.st_size + (off_t)bytes) == 0);
}

bool fuzz_refused(const Error *err) {
    CHECK(strlen(err->message) > 0);
    fuzz_refusal = *err;
    return false;
}
