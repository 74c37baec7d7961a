/* download.h: brings one file into the cache's blobs, going on from where any earlier try ended. */
#ifndef SNUG_CHECKPOINT_HUB_DOWNLOAD_H
#define SNUG_CHECKPOINT_HUB_DOWNLOAD_H

#include "checkpoint/hub/repo.h"

typedef struct RemoteFile {
    const char *name;
    bool is_needed;
    bool exists;
    uint64_t size;
    Digest blob;
    ChecksumKind checksum; /* CHECKSUM_NONE when `blob` is only a name. */
} RemoteFile;

/* Whether the blob is in the cache, whole. */
bool download_is_done(const Repo *repo, const RemoteFile *file);

/* What an earlier try has left on the disk. */
uint64_t download_partial_bytes(const Repo *repo, const RemoteFile *file);

/* Reports the file's own bytes to `progress`. */
bool download_blob(Repo *repo, const RemoteFile *file, Progress progress, Error *err);

#endif
