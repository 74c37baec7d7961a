/* Fills a snapshot: asks what the files are, checks the disk, downloads and links each one. */
#include <inttypes.h>
#include <stdlib.h>

#include "checkpoint/hub/download.h"

typedef struct Fetch {
    Repo *repo;
    RemoteFile *files; /* Those that the cache cannot answer for. */
    size_t count;

    Progress progress;
    uint64_t total_bytes;
    uint64_t finished_bytes;
} Fetch;

static void add_files(Fetch *fetch, const NameList *names, bool is_needed) {
    const Repo *repo = fetch->repo;

    for (size_t i = 0; i < names->count; i++)
        if (!repo_cache_knows(repo, names->names[i]))
            fetch->files[fetch->count++] =
                (RemoteFile){.name = names->names[i], .is_needed = is_needed};
}

/* A file with no checksum gets a name from whatever the server has to tell versions apart. */
static void name_blob(const Repo *repo, const HttpCall *call, RemoteFile *file) {
    const Reply *reply = &call->reply;
    const char *etag = call->facts.etag.text;

    file->checksum = digest_parse(etag, &file->blob);
    if (file->checksum != CHECKSUM_NONE) return;

    char storage[2048];
    Buffer version = buffer_over(storage, sizeof storage);
    buffer_format(&version, "%s\n%s\n%s\n%s\n%" PRIu64 "\n%s", repo->commit.text, etag,
                  reply->etag.text, reply->modified.text, file->size, file->name);
    file->blob = digest_of(buffer_text(&version));
}

static bool begin_question(void *context, HttpCall *call, Error *err) {
    const Fetch *fetch = context;
    return repo_file_url(fetch->repo, fetch->files[call->index].name, &call->url, err);
}

static bool finish_question(void *context, const HttpCall *call, Error *err) {
    const Fetch *fetch = context;
    RemoteFile *file = &fetch->files[call->index];

    if (!repo_check_answer(fetch->repo, file->name, call, &file->exists, err)) return false;
    if (!file->exists && file->is_needed)
        return fail(err, "%s/%s went missing from the server; try again",
                    fetch->repo->source.label.text, file->name);

    file->size = call->facts.size;
    name_blob(fetch->repo, call, file);
    return true;
}

static bool describe_files(Fetch *fetch, Error *err) {
    HttpBatch batch = {
        .count = fetch->count,
        .attempts = HUB_ATTEMPTS,
        .silence_seconds = fetch->repo->settings.metadata_seconds,
        .context = fetch,
        .begin = begin_question,
        .finish = finish_question,
    };
    return http_run(&fetch->repo->http, &batch, err);
}

static uint64_t known_size(const RemoteFile *file) {
    return file->size == SIZE_UNKNOWN ? 0 : file->size;
}

static bool check_disk(Fetch *fetch, Error *err) {
    const Repo *repo = fetch->repo;
    uint64_t missing_bytes = 0;
    bool has_work = false;

    for (const RemoteFile *file = fetch->files; file < fetch->files + fetch->count; file++) {
        if (!file->exists || download_is_done(repo, file)) continue;

        has_work = true;
        fetch->total_bytes = add_sat(fetch->total_bytes, known_size(file));
        missing_bytes =
            add_sat(missing_bytes, known_size(file) - download_partial_bytes(repo, file));
    }
    return !has_work || cache_make_room(&repo->cache, missing_bytes, err);
}

/* One bar for all the files. It stays short of its end until the last is in place. */
static void report_file(void *context, const char *name, uint64_t done, uint64_t size) {
    const Fetch *fetch = context;
    (void)name;
    if (fetch->total_bytes == 0 || size == SIZE_UNKNOWN) return;

    progress_report(fetch->progress, fetch->repo->name.model,
                    min_size(fetch->finished_bytes + done, fetch->total_bytes - 1),
                    fetch->total_bytes);
}

static bool place_file(Fetch *fetch, const RemoteFile *file, Error *err) {
    Repo *repo = fetch->repo;
    if (!file->exists) return true;

    if (!download_is_done(repo, file)) {
        if (!download_blob(repo, file, (Progress){report_file, fetch}, err)) return false;
        fetch->finished_bytes += known_size(file);
    }
    return cache_link_file(&repo->cache, &repo->commit, file->name, &file->blob, err);
}

static bool place_files(Fetch *fetch, Error *err) {
    for (size_t i = 0; i < fetch->count; i++)
        if (!place_file(fetch, &fetch->files[i], err)) return false;

    uint64_t total = fetch->total_bytes;
    if (total > 0) progress_report(fetch->progress, fetch->repo->name.model, total, total);
    return true;
}

static void record_absences(const Repo *repo) {
    for (size_t i = 0; i < repo->absent.count; i++) {
        const char *name = repo->absent.names[i];

        if (repo->is_pinned)
            cache_mark_absent(&repo->cache, &repo->commit, name);
        else
            cache_unlink_file(&repo->cache, &repo->commit, name); /* Left by an older version. */
    }
}

bool repo_fetch(Source *source, const NameList *needed, const NameList *wanted, Progress progress,
                Error *err) {
    Repo *repo = (Repo *)source;
    Fetch fetch = {.repo = repo, .progress = progress};

    fetch.files = calloc(needed->count + wanted->count, sizeof *fetch.files);
    if (!fetch.files) return fail_as(err, ERROR_NO_ROOM, "no memory is left to ask the Hub");

    /* The needed files come last, so that a snapshot which has them all is complete. */
    add_files(&fetch, wanted, false);
    add_files(&fetch, needed, true);

    bool done = describe_files(&fetch, err) && check_disk(&fetch, err) && place_files(&fetch, err);
    free(fetch.files);
    if (!done) return false;

    record_absences(repo);

    /* Only now does the revision move, so until here its older copy could still be used. */
    if (!cache_write_ref(&repo->cache, repo->name.revision, &repo->commit, err))
        log_warning("this copy will not be found without the Hub: %s", err->message);
    return true;
}
