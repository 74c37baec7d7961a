#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

bool path_format(Path *path, Error *err, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path->text, sizeof path->text, format, arguments);
    va_end(arguments);

    if (length >= 0 && (size_t)length < sizeof path->text) return true;
    return fail(err, "the path %.80s... is too long; use a shorter one", path->text);
}

bool path_expand(Path *path, const char *start, const char *rest, Error *err) {
    if (start[0] != '~' || (start[1] != '/' && start[1] != '\0'))
        return path_format(path, err, "%s%s", start, rest);

    const char *home = getenv("HOME");
    if (!home || !*home) {
        const struct passwd *user = getpwuid(getuid());
        if (!user) return fail(err, "there is no home folder for %s; set HOME", start);
        home = user->pw_dir;
    }
    return path_format(path, err, "%s%s%s", home, start + 1, rest);
}

bool file_exists(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && !S_ISDIR(status.st_mode);
}

bool folder_exists(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool file_check_link(const char *path, Error *err) {
    struct stat status;
    if (stat(path, &status) == 0 || lstat(path, &status) != 0) return true;

    return fail(err,
                "%s is a link to a file that is gone; copy or mount what the model's links lead to "
                "as well (cp -L does)",
                path);
}

bool file_read_at(int descriptor, const char *path, uint64_t offset, size_t bytes, void *out,
                  Error *err) {
    for (size_t done = 0; done < bytes;) {
        ssize_t got = pread(descriptor, (char *)out + done, bytes - done, (off_t)(offset + done));
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) return fail(err, "cannot read %s: %s", path, strerror(errno));
        if (got == 0) return fail(err, "%s is cut short; download or copy it again", path);
        done += (size_t)got;
    }
    return true;
}

static bool read_whole(int descriptor, const char *path, size_t bytes_max, Arena *arena,
                       Text *contents, Error *err) {
    struct stat status;
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode))
        return fail(err, "%s is not a regular file", path);

    size_t size = (size_t)status.st_size;
    if (arena) bytes_max = min_size(bytes_max, sub_sat(arena_room(arena), 1));
    if (size > bytes_max)
        return fail_as(err, ERROR_NO_ROOM, "%s is %s, over the limit of %s; is it the right file?",
                       path, size_text(size).text, size_text(bytes_max).text);

    char *data = arena ? arena_try_take(arena, size + 1, 1) : malloc(size + 1);
    if (!data) return fail_as(err, ERROR_NO_ROOM, "no memory is left to read %s", path);

    if (!file_read_at(descriptor, path, 0, size, data, err)) {
        if (!arena) free(data);
        return false;
    }

    data[size] = '\0';
    *contents = (Text){data, size};
    return true;
}

bool file_read(const char *path, size_t bytes_max, Arena *arena, Text *contents, Error *err) {
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return fail(err, "cannot open %s: %s", path, strerror(errno));

    bool done = read_whole(descriptor, path, bytes_max, arena, contents, err);
    close(descriptor);
    return done;
}

void file_free(Text contents) {
    free((void *)contents.data);
}
