#include "checkpoint/hub/repo.h"

/* Nearly every model has this file, and the answer names the commit even where it is absent. */
#define PROBE_FILE "config.json"

#define TOKENS_PAGE "https://huggingface.co/settings/tokens"

bool repo_file_url(const Repo *repo, const char *file, Path *url, Error *err) {
    Buffer out = buffer_over(url->text, sizeof url->text);

    buffer_format(&out, "%s/%s/%s/resolve/", repo->settings.endpoint.text, repo->name.owner,
                  repo->name.model);
    url_add_escaped(&out, repo_revision(repo), "");
    buffer_add_char(&out, '/');
    url_add_escaped(&out, file, "/");

    return !out.overflowed ||
           fail(err, "the address of %.200s is too long; check HF_ENDPOINT", file);
}

static bool has_code(const Reply *reply, const char *code) {
    return strcmp(reply->error_code.text, code) == 0;
}

static bool refuse_gated(const Repo *repo, Error *err) {
    const HubSettings *settings = &repo->settings;
    const HubName *name = &repo->name;

    if (!settings->token[0])
        return fail(err,
                    "%s is gated; accept its terms at %s/%s/%s, then set HF_TOKEN to a token "
                    "from " TOKENS_PAGE,
                    repo->source.label.text, settings->origin.text, name->owner, name->model);
    return fail(err,
                "%s is gated, and the token in %s has no access; ask for it at %s/%s/%s, and "
                "check that the token may read gated repositories",
                repo->source.label.text, settings->token_source.text, settings->origin.text,
                name->owner, name->model);
}

/* The Hub gives the same answer for a private repository as for a missing one. */
static bool refuse_unknown(const Repo *repo, Error *err) {
    const HubSettings *settings = &repo->settings;

    if (!settings->token[0])
        return fail(err,
                    "%s was not found, as a folder here or a model on %s; check the spelling, "
                    "or set HF_TOKEN if it is private",
                    repo->source.label.text, settings->origin.text);
    return fail(err,
                "%s was not found, as a folder here or a model on %s; check the spelling, and "
                "if it is private, that the token in %s may read it",
                repo->source.label.text, settings->origin.text, settings->token_source.text);
}

static bool refuse_with_status(const Repo *repo, const char *file, const Reply *reply, Error *err) {
    const char *token = repo->settings.token;
    const char *reason = reply->error_message.text;

    /* A server may quote the token, and the quote may be cut short. */
    if (*token && memmem(reason, strlen(reason), token, min_size(strlen(token), 6))) reason = "";

    const char *way_out = "try again later, or use another HF_ENDPOINT";
    if (reply->status == 403) way_out = "check the name, HF_TOKEN and any proxy";
    if (reply->status == 429) way_out = "wait a few minutes, or set HF_TOKEN for a higher limit";

    return fail(err, "%s answered %d for %s/%s%s%s; %s", repo->settings.origin.text, reply->status,
                repo->source.label.text, file, *reason ? ": " : "", reason, way_out);
}

static bool refuse(const Repo *repo, const char *file, const HttpCall *call, Error *err) {
    const HubSettings *settings = &repo->settings;
    const Reply *reply = &call->reply;

    bool token_was_sent = settings->token[0] && !call->left_the_hub;
    bool token_is_bad = strstr(reply->error_message.text, "Invalid credentials") ||
                        (reply->status == 401 && has_code(reply, ""));
    if (token_was_sent && token_is_bad)
        return fail(err,
                    "%s rejected the token in %s; remove it, or make a new one at " TOKENS_PAGE,
                    settings->origin.text, settings->token_source.text);

    if (has_code(reply, "GatedRepo")) return refuse_gated(repo, err);
    if (has_code(reply, "RevisionNotFound"))
        return fail(err,
                    "%s/%s has no revision '%s'; name a branch, tag or commit that it has, or "
                    "leave the '@' out",
                    repo->name.owner, repo->name.model, repo->name.revision);
    if (reply->status == 401 || reply->status == 404) return refuse_unknown(repo, err);

    return refuse_with_status(repo, file, reply, err);
}

bool repo_check_answer(Repo *repo, const char *file, const HttpCall *call, bool *exists,
                       Error *err) {
    const Reply *reply = &call->reply;
    *exists = reply_has_file(reply);
    if (*exists) return true;

    bool is_certain = has_code(reply, "EntryNotFound");
    if (!is_certain && !(reply->status == 404 && has_code(reply, "")))
        return refuse(repo, file, call, err);

    /* A mirror's bare 404 may not last, so it is not held against a commit for ever. */
    return (repo->is_pinned && !is_certain) || name_list_add(&repo->absent, file, err);
}

bool repo_cache_knows(const Repo *repo, const char *file) {
    return repo->is_pinned && (cache_has_file(&repo->cache, &repo->commit, file) ||
                               cache_is_absent(&repo->cache, &repo->commit, file));
}

static bool begin_probe(void *context, HttpCall *call, Error *err) {
    return repo_file_url(context, PROBE_FILE, &call->url, err);
}

static bool finish_probe(void *context, const HttpCall *call, Error *err) {
    Repo *repo = context;
    const Reply *reply = &call->reply;
    if (!reply_has_file(reply) && !has_code(reply, "EntryNotFound"))
        return refuse(repo, PROBE_FILE, call, err);

    repo->is_pinned = digest_parse(repo->name.revision, &repo->commit) == CHECKSUM_GIT_SHA1 ||
                      digest_parse(call->facts.commit.text, &repo->commit) == CHECKSUM_GIT_SHA1;
    if (!repo->is_pinned) repo->commit = digest_of(text_of(call->url.text));

    return cache_snapshot_path(&repo->cache, &repo->commit, &repo->source.folder, err);
}

bool repo_resolve(Repo *repo, uint32_t attempts, double silence_seconds, Error *err) {
    HttpBatch batch = {
        .count = 1,
        .attempts = attempts,
        .silence_seconds = silence_seconds,
        .context = repo,
        .begin = begin_probe,
        .finish = finish_probe,
    };
    return http_run(&repo->http, &batch, err);
}
