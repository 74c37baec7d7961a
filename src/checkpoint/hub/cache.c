#include "checkpoint/hub/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/os.h"
#include "base/user_folder.h"
#include "checkpoint/source.h"

void cache_explain_errno(const char *path, Error *err) {
    bool is_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;

    error_set(err, ERROR_FAILED, "cannot write %s: %s; %s", path, strerror(errno),
              is_full ? "free some space or set HF_HOME to a larger disk, and try again"
                      : "set HF_HOME to a folder that you can write to");
}

static bool make_parents(Path path, Error *err) {
    return folders_make_above(&path, 0777) || fail_to_write(path.text, err);
}

bool cache_locate(Cache *cache, const char *root, const HubName *name, Error *err) {
    return path_format(&cache->folder, err, "%s/models--%s--%s", root, name->owner, name->model) &&
           path_format(&cache->locks, err, "%s/.locks/models--%s--%s", root, name->owner,
                       name->model);
}

bool cache_snapshot_path(const Cache *cache, const Digest *commit, Path *path, Error *err) {
    return path_format(path, err, "%s/snapshots/%s", cache->folder.text, commit->text);
}

bool cache_blob_path(const Cache *cache, const Digest *blob, Path *path, Error *err) {
    return path_format(path, err, "%s/blobs/%s", cache->folder.text, blob->text);
}

bool cache_partial_path(const Cache *cache, const Digest *blob, Path *path, Error *err) {
    return path_format(path, err, "%s/blobs/%s.incomplete", cache->folder.text, blob->text);
}

static bool entry_path(const Cache *cache, const char *area, const Digest *commit, const char *file,
                       Path *path, Error *err) {
    CHECK(source_name_is_safe(file));
    return path_format(path, err, "%s/%s/%s/%s", cache->folder.text, area, commit->text, file);
}

static bool has_entry(const Cache *cache, const char *area, const Digest *commit,
                      const char *file) {
    Path path;
    Error ignored;
    return entry_path(cache, area, commit, file, &path, &ignored) && file_exists(path.text);
}

bool cache_read_ref(const Cache *cache, const char *revision, Digest *commit) {
    if (digest_parse(revision, commit) == CHECKSUM_GIT_SHA1) return true;

    Path path;
    Text contents;
    Error ignored;
    if (!path_format(&path, &ignored, "%s/refs/%s", cache->folder.text, revision) ||
        !file_read(path.text, KIB, NULL, &contents, &ignored))
        return false;

    char line[sizeof commit->text];
    Text trimmed = text_trim_blanks(contents);
    snprintf(line, sizeof line, "%.*s", (int)trimmed.length, trimmed.data);

    file_free(contents);
    return digest_parse(line, commit) == CHECKSUM_GIT_SHA1;
}

static bool write_new_file(const char *path, Text contents, Error *err) {
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0) return fail_to_write(path, err);

    errno = ENOSPC; /* What a short write means. */
    bool done = write(descriptor, contents.data, contents.length) == (ssize_t)contents.length ||
                fail_to_write(path, err);
    close(descriptor);
    return done;
}

bool cache_write_ref(const Cache *cache, const char *revision, const Digest *commit, Error *err) {
    Digest known;
    if (cache_read_ref(cache, revision, &known) && strcmp(known.text, commit->text) == 0)
        return true;

    /* The draft lies outside refs/, where every file counts as a revision. */
    Path ref;
    Path draft;
    if (!path_format(&ref, err, "%s/refs/%s", cache->folder.text, revision) ||
        !path_format(&draft, err, "%s/ref-%016" PRIx64, cache->folder.text, os_random()) ||
        !make_parents(ref, err))
        return false;

    bool done = write_new_file(draft.text, text_of(commit->text), err) &&
                (rename(draft.text, ref.text) == 0 || fail_to_write(ref.text, err));
    if (!done) unlink(draft.text);
    return done;
}

bool cache_has_file(const Cache *cache, const Digest *commit, const char *file) {
    return has_entry(cache, "snapshots", commit, file);
}

static bool links_to(const char *link, Text target) {
    Path found;
    ssize_t length = readlink(link, found.text, sizeof found.text);
    return length >= 0 && text_equals((Text){found.text, (size_t)length}, target);
}

/* On a disk without links the blob itself moves in, as with huggingface_hub. `errno` says why
 * no link could be made. */
static bool move_blob_in(const Cache *cache, const Digest *blob, const Path *link, Error *err) {
    if (errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS)
        return fail_to_write(link->text, err);

    Path path;
    if (!cache_blob_path(cache, blob, &path, err)) return false;
    if (rename(path.text, link->text) == 0) return true;

    bool was_moved_by_another = errno == ENOENT && file_exists(link->text);
    return was_moved_by_another || fail_to_write(link->text, err);
}

/* In one step, so that a reader never finds the name missing. */
static bool replace_link(const Cache *cache, const Digest *blob, const char *target,
                         const Path *link, Error *err) {
    Path draft;
    if (!path_format(&draft, err, "%s/link-%016" PRIx64, cache->folder.text, os_random()))
        return false;
    if (symlink(target, draft.text) != 0) return move_blob_in(cache, blob, link, err);

    bool done = rename(draft.text, link->text) == 0 || fail_to_write(link->text, err);
    if (!done) unlink(draft.text);
    return done;
}

bool cache_link_file(const Cache *cache, const Digest *commit, const char *file, const Digest *blob,
                     Error *err) {
    Path link;
    if (!entry_path(cache, "snapshots", commit, file, &link, err) || !make_parents(link, err))
        return false;

    /* Relative, so that the cache can be moved or mounted elsewhere. */
    Path storage;
    Buffer target = buffer_over(storage.text, sizeof storage.text);
    for (const char *c = file; *c; c++)
        if (*c == '/') buffer_add_string(&target, "../");
    buffer_format(&target, "../../blobs/%s", blob->text);

    if (symlink(target.data, link.text) == 0) return true;
    if (errno != EEXIST) return move_blob_in(cache, blob, &link, err);

    /* Another pull may have made this link a moment ago, and be about to open it. */
    return links_to(link.text, buffer_text(&target)) ||
           replace_link(cache, blob, target.data, &link, err);
}

void cache_unlink_file(const Cache *cache, const Digest *commit, const char *file) {
    Path link;
    Error ignored;
    if (entry_path(cache, "snapshots", commit, file, &link, &ignored)) unlink(link.text);
}

bool cache_is_absent(const Cache *cache, const Digest *commit, const char *file) {
    return has_entry(cache, ".no_exist", commit, file);
}

void cache_mark_absent(const Cache *cache, const Digest *commit, const char *file) {
    Path path;
    Error ignored;
    if (entry_path(cache, ".no_exist", commit, file, &path, &ignored) &&
        make_parents(path, &ignored))
        write_new_file(path.text, text_of(""), &ignored);
}

bool cache_make_room(const Cache *cache, uint64_t bytes, Error *err) {
    /* huggingface_hub takes a repository without snapshots/ for corrupt, and does not list it. */
    Path snapshots;
    Path blobs;
    if (!path_format(&snapshots, err, "%s/snapshots/", cache->folder.text) ||
        !path_format(&blobs, err, "%s/blobs/", cache->folder.text) ||
        !make_parents(snapshots, err) || !make_parents(blobs, err))
        return false;

    /* Some network disks give no size; a write will tell. */
    struct statvfs disk;
    if (statvfs(blobs.text, &disk) != 0 || disk.f_blocks == 0) return true;

    size_t free_bytes = mul_sat(disk.f_bavail, disk.f_frsize);
    if (bytes <= free_bytes) return true;

    return fail(err,
                "the download needs %s but the disk of %s has %s free; free some space, or "
                "set HF_HOME to a larger disk",
                size_text(bytes).text, cache->folder.text, size_text(free_bytes).text);
}

bool cache_lock_blob(const Cache *cache, const Digest *blob, int *descriptor, Error *err) {
    Path path;
    if (!path_format(&path, err, "%s/%s.lock", cache->locks.text, blob->text) ||
        !make_parents(path, err))
        return false;

    *descriptor = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (*descriptor < 0) return fail_to_write(path.text, err);

    /* On a disk without locks two downloads write the same bytes to the same places. */
    if (flock(*descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return true;

    log_info("waiting for another download of the same file, which holds %s", path.text);
    while (flock(*descriptor, LOCK_EX) != 0 && errno == EINTR) continue;
    return true;
}
