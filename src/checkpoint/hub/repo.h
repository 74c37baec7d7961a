/* repo.h: one repository on the Hub at one commit: its addresses, and what its answers mean. */
#ifndef SNUG_CHECKPOINT_HUB_REPO_H
#define SNUG_CHECKPOINT_HUB_REPO_H

#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/http.h"

#define HUB_ATTEMPTS 5

typedef struct Repo {
    Source source; /* First, so that the source's calls can find the rest. */
    HubSettings settings;
    HubName name;
    Cache cache;
    HttpClient http;

    /* Where a mirror names no commit, `commit` is made up and its snapshot may be out of date. */
    Digest commit;
    bool is_pinned;

    NameList absent; /* Files found to be missing, to be recorded with the next fetch. */
} Repo;

/* Asks which commit the revision is. Every later request names that commit. */
bool repo_resolve(Repo *repo, uint32_t attempts, double silence_seconds, Error *err);

static inline const char *repo_revision(const Repo *repo) {
    return repo->is_pinned ? repo->commit.text : repo->name.revision;
}

bool repo_file_url(const Repo *repo, const char *file, Path *url, Error *err);

/* For a finished call: whether the file exists, or else the reason for the refusal. */
bool repo_check_answer(Repo *repo, const char *file, const HttpCall *call, bool *exists,
                       Error *err);

/* Whether the cache can answer for a file with no request: it is there, or known to be absent. */
bool repo_cache_knows(const Repo *repo, const char *file);

/* The source's calls. */
bool repo_read_heads(Source *source, const char *const *names, size_t count,
                     const HeadReader *reader, Error *err);
bool repo_list(Source *source, NameList *names, Error *err);
bool repo_fetch(Source *source, const NameList *needed, const NameList *wanted, Progress progress,
                Error *err);

#endif
