/* cache.h: one repository's part of the cache that huggingface_hub keeps too:
 *
 *     models--ORG--NAME/blobs/ETAG               a file's bytes
 *     models--ORG--NAME/snapshots/COMMIT/FILE    a link to its blob
 *     models--ORG--NAME/.no_exist/COMMIT/FILE    a file that the commit lacks
 *     models--ORG--NAME/refs/REVISION            the commit of a branch or tag
 *     .locks/models--ORG--NAME/ETAG.lock
 *
 * Every change is one step, so a kill at any point leaves a cache that both can use. */
#ifndef SNUG_CHECKPOINT_HUB_CACHE_H
#define SNUG_CHECKPOINT_HUB_CACHE_H

#include "base/file.h"
#include "checkpoint/hub/checksum.h"
#include "checkpoint/hub/name.h"

typedef struct Cache {
    Path folder;
    Path locks;
} Cache;

/* Touches no file. */
bool cache_locate(Cache *cache, const char *root, const HubName *name, Error *err);

bool cache_snapshot_path(const Cache *cache, const Digest *commit, Path *path, Error *err);
bool cache_blob_path(const Cache *cache, const Digest *blob, Path *path, Error *err);
bool cache_partial_path(const Cache *cache, const Digest *blob, Path *path, Error *err);

/* False when the cache does not know the revision. A commit stands for itself. */
bool cache_read_ref(const Cache *cache, const char *revision, Digest *commit);
bool cache_write_ref(const Cache *cache, const char *revision, const Digest *commit, Error *err);

bool cache_has_file(const Cache *cache, const Digest *commit, const char *file);
bool cache_link_file(const Cache *cache, const Digest *commit, const char *file, const Digest *blob,
                     Error *err);
void cache_unlink_file(const Cache *cache, const Digest *commit, const char *file);

/* The mark only saves a request, so failing to write it is no error. */
bool cache_is_absent(const Cache *cache, const Digest *commit, const char *file);
void cache_mark_absent(const Cache *cache, const Digest *commit, const char *file);

/* Makes the folder of blobs, and checks that its disk has room for `bytes` more. */
bool cache_make_room(const Cache *cache, uint64_t bytes, Error *err);

/* Waits for whoever else is downloading the blob. Close the descriptor to unlock. */
bool cache_lock_blob(const Cache *cache, const Digest *blob, int *descriptor, Error *err);

/* Fails, with errno as the cause. */
void cache_explain_errno(const char *path, Error *err);
#define fail_to_write(path, err) (cache_explain_errno(path, err), false)

#endif
