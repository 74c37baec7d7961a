#include "checkpoint/hub/hub.h"

#include <math.h>
#include <stdlib.h>

#include "checkpoint/hub/repo.h"

/* How long a start waits for the Hub when the cache may do instead. */
#define IMPATIENT_SECONDS 2.0

static void rest(Source *source) {
    http_rest(&((Repo *)source)->http);
}

static void close_source(Source *source) {
    Repo *repo = (Repo *)source;

    http_rest(&repo->http);
    name_list_free(&repo->absent);
    free(repo);
}

static const SourceOps hub_ops = {
    .read_heads = repo_read_heads,
    .list = repo_list,
    .fetch = repo_fetch,
    .rest = rest,
    .close = close_source,
};

static bool find_snapshot(const Repo *repo, Path *folder) {
    Digest commit;
    Error ignored;

    return cache_read_ref(&repo->cache, repo->name.revision, &commit) &&
           cache_snapshot_path(&repo->cache, &commit, folder, &ignored) &&
           folder_exists(folder->text);
}

static Source *open_snapshot(const Path *folder, CompleteCheck is_complete, Error *err) {
    Source *source = folder_source_open(folder->text, err);
    if (!source || is_complete.passes(is_complete.context, source, err)) return source;

    source->ops->close(source);
    return NULL;
}

static Source *open_offline(const Repo *repo, CompleteCheck is_complete, Error *err) {
    const char *model = repo->source.label.text;
    const char *variable = repo->settings.offline_variable;

    Path folder;
    if (!find_snapshot(repo, &folder)) {
        error_set(err, ERROR_FAILED,
                  "%s is neither a folder nor in the cache at %s, and %s is set; "
                  "unset it and run 'snug pull %s'",
                  model, repo->settings.cache.text, variable, model);
        return NULL;
    }

    Source *source = open_snapshot(&folder, is_complete, err);
    if (!source)
        error_set(err, ERROR_FAILED,
                  "the cached copy of %s is incomplete, and %s is set; unset it "
                  "and run 'snug pull %s' (%s)",
                  model, variable, model, err->message);
    return source;
}

static Source *open_online(Repo *repo, CompleteCheck is_complete, Error *err) {
    double seconds = repo->settings.metadata_seconds;

    Path folder;
    if (find_snapshot(repo, &folder)) {
        if (repo_resolve(repo, 1, fmin(seconds, IMPATIENT_SECONDS), err)) return &repo->source;

        Error ignored;
        Source *copy = open_snapshot(&folder, is_complete, &ignored);
        if (copy) {
            log_warning("using the cached copy of %s: %s", repo->source.label.text, err->message);
            return copy;
        }
    }

    return repo_resolve(repo, HUB_ATTEMPTS, seconds, err) ? &repo->source : NULL;
}

static bool set_up(Repo *repo, const char *model, Error *err) {
    repo->source.ops = &hub_ops;
    repo->http.settings = &repo->settings;

    return hub_name_parse(model, &repo->name, err) &&
           path_format(&repo->source.label, err, "%s", model) &&
           hub_settings_read(&repo->settings, err) &&
           cache_locate(&repo->cache, repo->settings.cache.text, &repo->name, err);
}

Source *hub_source_open(const char *model, CompleteCheck is_complete, Error *err) {
    Repo *repo = calloc(1, sizeof *repo);
    if (!repo) {
        error_set(err, ERROR_NO_ROOM, "no memory is left to open %s", model);
        return NULL;
    }

    Source *source = NULL;
    if (set_up(repo, model, err))
        source = repo->settings.offline_variable ? open_offline(repo, is_complete, err)
                                                 : open_online(repo, is_complete, err);

    if (source != &repo->source) close_source(&repo->source);
    return source;
}
