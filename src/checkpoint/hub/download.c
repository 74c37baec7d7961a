#include "checkpoint/hub/download.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Dirty pages count against a memory limit and cannot be reclaimed, so they are kept few. */
#define DIRTY_BYTES_MAX (8 * MIB)

/* Enough to outlast a quarter of a minute without a network. */
#define DOWNLOAD_ATTEMPTS 7

typedef struct Download {
    Repo *repo;
    const RemoteFile *file;
    Progress progress;
    Path partial;
    int descriptor;
    uint64_t length;
    uint64_t synced_length;
    Checksum checksum;
} Download;

bool download_is_done(const Repo *repo, const RemoteFile *file) {
    Path path;
    Error ignored;
    struct stat status;

    return cache_blob_path(&repo->cache, &file->blob, &path, &ignored) &&
           stat(path.text, &status) == 0 &&
           (file->size == SIZE_UNKNOWN || file->size == (uint64_t)status.st_size);
}

uint64_t download_partial_bytes(const Repo *repo, const RemoteFile *file) {
    Path path;
    Error ignored;
    struct stat status;

    if (!cache_partial_path(&repo->cache, &file->blob, &path, &ignored) ||
        stat(path.text, &status) != 0)
        return 0;

    bool can_go_on = file->size != SIZE_UNKNOWN && (uint64_t)status.st_size <= file->size;
    return can_go_on ? (uint64_t)status.st_size : 0;
}

/* Starts the checksum afresh, over what is on the disk. */
static bool hash_partial(Download *download, uint64_t file_size, Error *err) {
    checksum_begin(&download->checksum, download->file->checksum, file_size);
    if (download->file->checksum == CHECKSUM_NONE) return true;

    char piece[32 * KIB];
    for (uint64_t offset = 0; offset < download->length; offset += sizeof piece) {
        size_t bytes = min_size(sizeof piece, download->length - offset);
        if (!file_read_at(download->descriptor, download->partial.text, offset, bytes, piece, err))
            return false;

        checksum_add(&download->checksum, (Text){piece, bytes});
        progress_report(download->progress, download->file->name, offset + bytes, file_size);
    }
    return true;
}

static bool sync_partial(Download *download, Error *err) {
    download->synced_length = download->length;
    return fsync(download->descriptor) == 0 || errno == EINVAL ||
           fail_to_write(download->partial.text, err);
}

static bool begin(void *context, HttpCall *call, Error *err) {
    const Download *download = context;

    call->position = download->length;
    call->size = download->file->size;
    return repo_file_url(download->repo, download->file->name, &call->url, err);
}

static bool receive(void *context, HttpCall *call, Text bytes, Error *err) {
    Download *download = context;
    checksum_add(&download->checksum, bytes);

    while (bytes.length > 0) {
        ssize_t written =
            pwrite(download->descriptor, bytes.data, bytes.length, (off_t)download->length);
        if (written < 0 && errno == EINTR) continue;
        if (written < 0) return fail_to_write(download->partial.text, err);

        download->length += (size_t)written;
        bytes = text_after(bytes, (size_t)written);
    }

    progress_report(download->progress, download->file->name, download->length, call->size);
    return download->length - download->synced_length < DIRTY_BYTES_MAX ||
           sync_partial(download, err);
}

static bool finish(void *context, const HttpCall *call, Error *err) {
    const Download *download = context;
    const char *name = download->file->name;

    bool exists;
    if (!repo_check_answer(download->repo, name, call, &exists, err)) return false;
    return exists || fail(err, "%s/%s went missing from the server; try again",
                          download->repo->source.label.text, name);
}

static bool complete_partial(Download *download, Error *err) {
    const RemoteFile *file = download->file;
    if (download->length == 0 && ftruncate(download->descriptor, 0) != 0)
        return fail_to_write(download->partial.text, err);
    if (!hash_partial(download, file->size, err)) return false;

    HttpBatch batch = {
        .count = download->length == file->size ? 0 : 1,
        .attempts = DOWNLOAD_ATTEMPTS,
        .silence_seconds = download->repo->settings.download_seconds,
        .context = download,
        .begin = begin,
        .receive = receive,
        .finish = finish,
    };
    if (!http_run(&download->repo->http, &batch, err)) return false;

    /* git's checksum begins with the size, which is known only now. */
    if (file->size == SIZE_UNKNOWN && !hash_partial(download, download->length, err)) return false;
    return sync_partial(download, err);
}

static bool download_once(Download *download, bool *is_intact, Error *err) {
    download->length = download_partial_bytes(download->repo, download->file);
    download->synced_length = download->length;

    download->descriptor =
        open(download->partial.text, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (download->descriptor < 0) return fail_to_write(download->partial.text, err);

    bool done = complete_partial(download, err);
    close(download->descriptor);

    *is_intact = done && checksum_matches(&download->checksum, &download->file->blob);
    if (done && !*is_intact) unlink(download->partial.text);
    return done;
}

static bool download_locked(Repo *repo, const RemoteFile *file, Progress progress, Error *err) {
    Download download = {.repo = repo, .file = file, .progress = progress};
    Path blob;
    if (!cache_blob_path(&repo->cache, &file->blob, &blob, err) ||
        !cache_partial_path(&repo->cache, &file->blob, &download.partial, err))
        return false;

    /* The fault may lie in the part we went on from, so a second try starts from nothing. */
    bool is_intact = false;
    for (int attempt = 0; attempt < 2 && !is_intact; attempt++)
        if (!download_once(&download, &is_intact, err)) return false;

    if (!is_intact)
        return fail(err,
                    "%s/%s arrived twice with the wrong checksum; check any proxy, or use "
                    "another HF_ENDPOINT",
                    repo->source.label.text, file->name);

    if (rename(download.partial.text, blob.text) == 0) return true;
    return (errno == ENOENT && download_is_done(repo, file)) || fail_to_write(blob.text, err);
}

bool download_blob(Repo *repo, const RemoteFile *file, Progress progress, Error *err) {
    int lock;
    if (!cache_lock_blob(&repo->cache, &file->blob, &lock, err)) return false;

    bool done = download_is_done(repo, file) || download_locked(repo, file, progress, err);
    close(lock);
    return done;
}
