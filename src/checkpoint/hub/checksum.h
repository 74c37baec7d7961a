/* checksum.h: the Hub names a large file by its SHA-256, and a small one by git's SHA-1. */
#ifndef SNUG_CHECKPOINT_HUB_CHECKSUM_H
#define SNUG_CHECKPOINT_HUB_CHECKSUM_H

#include <nettle/sha1.h>
#include <nettle/sha2.h>

#include "base/text.h"

typedef enum ChecksumKind {
    CHECKSUM_NONE,
    CHECKSUM_GIT_SHA1,
    CHECKSUM_SHA256,
} ChecksumKind;

/* A digest in lower-case hex, and so safe as a file's name. */
typedef struct Digest {
    char text[2 * SHA256_DIGEST_SIZE + 1];
} Digest;

typedef struct Checksum {
    ChecksumKind kind;
    struct sha1_ctx sha1;
    struct sha256_ctx sha256;
} Checksum;

/* The kind of digest that `text` spells, if any. It is copied to `digest` only then. */
ChecksumKind digest_parse(const char *text, Digest *digest);

/* Stands in for a commit or an etag that a mirror does not give. */
Digest digest_of(Text text);

void checksum_begin(Checksum *checksum, ChecksumKind kind, uint64_t file_size);
void checksum_add(Checksum *checksum, Text bytes);

/* Always true for CHECKSUM_NONE. */
bool checksum_matches(Checksum *checksum, const Digest *expected);

#endif
