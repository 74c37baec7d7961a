#include "checkpoint/source.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

bool source_name_is_safe(const char *name) {
    for (const char *c = name; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\\') return false;

    for (const char *part = name;; part++) {
        Text text = {part, strcspn(part, "/")};
        if (text.length == 0 || text_is(text, ".") || text_is(text, "..")) return false;

        part += text.length;
        if (*part == '\0') return true;
    }
}

bool source_deliver(const Source *source, const HeadReader *reader, const FileHead *head,
                    Error *err) {
    if (file_is_lfs_pointer(head->bytes))
        return fail(err,
                    "%s/%s is a Git LFS pointer, not the file itself; run 'git lfs pull' in "
                    "the repository's clone",
                    source->label.text, head->name);

    return reader->take(reader->context, head, err) ||
           fail_in(err, "%s/%s", source->label.text, head->name);
}

/* The caller frees head->bytes, after a failure too. */
static bool read_head(int descriptor, const char *path, const HeadReader *reader, FileHead *head,
                      Error *err) {
    struct stat status;
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode))
        return fail(err, "%s is not a regular file; put the real file in its place", path);
    head->size = (uint64_t)status.st_size;

    for (;;) {
        size_t have = head->bytes.length;
        size_t wanted = max_size(reader->measure(head), sizeof LFS_POINTER_START);
        wanted = min_size(wanted, head->size);
        if (wanted <= have) return true;

        char *data = realloc((void *)head->bytes.data, wanted);
        if (!data) return fail_as(err, ERROR_NO_ROOM, "no memory is left to read %s", path);

        head->bytes = (Text){data, wanted};
        if (!file_read_at(descriptor, path, have, wanted - have, data + have, err)) return false;
    }
}

bool source_read_local(const Source *source, const char *name, size_t index,
                       const HeadReader *reader, Error *err) {
    Path path;
    if (!path_format(&path, err, "%s/%s", source->folder.text, name)) return false;

    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    int descriptor = open(path.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    FileHead head = {.index = index, .name = name, .exists = descriptor >= 0};

    if (!head.exists) {
        if (errno != ENOENT) return fail(err, "cannot open %s: %s", path.text, strerror(errno));
        return file_check_link(path.text, err) && source_deliver(source, reader, &head, err);
    }

    bool done = read_head(descriptor, path.text, reader, &head, err) &&
                source_deliver(source, reader, &head, err);
    file_free(head.bytes);
    close(descriptor);
    return done;
}

/* A folder that cannot be listed is passed over, as few models need what is in one. */
static bool list_below(const Source *source, const char *name, NameList *names, Error *err) {
    Path path;
    if (!path_format(&path, err, "%s/%s", source->folder.text, name)) return false;

    DIR *folder = opendir(path.text);
    if (!folder) return true;

    bool done = true;
    for (const struct dirent *entry = readdir(folder); done && entry; entry = readdir(folder))
        if (entry->d_name[0] != '.')
            done = path_format(&path, err, "%s/%s", name, entry->d_name) &&
                   name_list_add(names, path.text, err);

    closedir(folder);
    return done;
}

bool source_list_local(Source *source, NameList *names, Error *err) {
    DIR *folder = opendir(source->folder.text);
    if (!folder) return fail(err, "cannot list %s: %s", source->folder.text, strerror(errno));

    bool done = true;
    for (const struct dirent *entry = readdir(folder); done && entry; entry = readdir(folder))
        if (entry->d_name[0] != '.')
            done = name_list_add(names, entry->d_name, err) &&
                   list_below(source, entry->d_name, names, err);

    closedir(folder);
    return done;
}
