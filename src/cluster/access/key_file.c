/* A head's key on its disk: a line that gives the format's version, and a line with the key. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/user_folder.h"
#include "cluster/access/key.h"

#define FIRST_LINE "snug cluster key, version "
#define FORMAT_VERSION "1"

#define ADDRESS_BYTES_MAX 200

static bool locate(const char *address, Path *path, Error *err) {
    char entry[ADDRESS_BYTES_MAX + sizeof "cluster-keys/.key"];
    char name[ADDRESS_BYTES_MAX];
    snprintf(name, sizeof name, "%s", address);

    for (char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && *c != '.' && *c != '-') *c = '_';

    snprintf(entry, sizeof entry, "cluster-keys/%s.key", name);
    return user_folder_path(USER_STATE, entry, path, err);
}

static bool parse(Text contents, ClusterKey *key, Error *err) {
    Text mark = text_of("\xEF\xBB\xBF");
    if (text_starts_with(contents, mark)) contents = text_after(contents, mark.length);

    const char *line_end = memchr(contents.data, '\n', contents.length);
    if (!line_end || !text_starts_with(contents, text_of(FIRST_LINE)))
        return fail(err, "it is damaged");

    Text line = {contents.data, (size_t)(line_end - contents.data)};
    if (!text_is(text_trim_blanks(line), FIRST_LINE FORMAT_VERSION))
        return fail(err, "it is from a later release of snug");

    Text rest = text_trim_blanks(text_after(contents, line.length));
    return (text_starts_with(rest, text_of(KEY_START)) && cluster_key_parse(rest, key, err)) ||
           fail(err, "it is damaged");
}

/* Copying a home folder can widen a file's mode. */
static void keep_private(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0 || (status.st_mode & 077) == 0) return;

    (void)chmod(path, 0600);
    log_warning("other users had access to the cluster key in %s; delete it for a fresh one", path);
}

static bool read_key(const char *path, ClusterKey *key, Error *err) {
    Text contents = {0};
    bool is_read = file_read(path, KIB, NULL, &contents, err) && parse(contents, key, err);
    file_free(contents);

    if (is_read) keep_private(path);
    if (is_read) return true;

    Error cause = *err;
    return fail(err,
                "cannot use the cluster key in %s: %s; pass --cluster-key, or delete the file for "
                "a fresh key, which every worker will need",
                path, cause.message);
}

static bool write_key(int descriptor, const ClusterKey *key) {
    return dprintf(descriptor, FIRST_LINE FORMAT_VERSION "\n%s\n", cluster_key_text(key).text) >
               0 &&
           fsync(descriptor) == 0;
}

/* The file appears whole or not at all, and the first of two heads keeps its key. */
static bool store_key(const Path *path, const ClusterKey *key, Error *err) {
    Path draft;
    if (!path_format(&draft, err, "%s.XXXXXX", path->text)) return false;

    int descriptor = folders_make_above(&draft, 0700) ? mkstemp(draft.text) : -1;
    if (descriptor < 0) return fail(err, "cannot write %s: %s", path->text, strerror(errno));

    /* Some file systems have no links. */
    bool is_stored =
        write_key(descriptor, key) && (link(draft.text, path->text) == 0 || errno == EEXIST ||
                                       rename(draft.text, path->text) == 0);
    if (!is_stored)
        error_set(err, ERROR_FAILED, "cannot write %s: %s", path->text, strerror(errno));

    close(descriptor);
    unlink(draft.text);
    return is_stored;
}

bool cluster_key_recall(const char *address, ClusterKey *key, Path *path, Error *err) {
    *key = cluster_key_fresh();
    if (locate(address, path, err) && (file_exists(path->text) || store_key(path, key, err)))
        return read_key(path->text, key, err);

    log_warning("the cluster key will change when this head restarts: %s; pass --cluster-key, or "
                "set XDG_STATE_HOME to a folder that you can write to",
                err->message);
    path->text[0] = '\0';
    return true;
}
