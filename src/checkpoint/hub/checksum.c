#include "checkpoint/hub/checksum.h"

#include <inttypes.h>
#include <nettle/base16.h>
#include <stdio.h>

ChecksumKind digest_parse(const char *text, Digest *digest) {
    size_t length = strspn(text, "0123456789abcdef");
    bool is_sha1 = length == (size_t)2 * SHA1_DIGEST_SIZE;
    bool is_sha256 = length == (size_t)2 * SHA256_DIGEST_SIZE;
    if (text[length] != '\0' || !(is_sha1 || is_sha256)) return CHECKSUM_NONE;

    memcpy(digest->text, text, length + 1);
    return is_sha1 ? CHECKSUM_GIT_SHA1 : CHECKSUM_SHA256;
}

void checksum_begin(Checksum *checksum, ChecksumKind kind, uint64_t file_size) {
    checksum->kind = kind;
    sha1_init(&checksum->sha1);
    sha256_init(&checksum->sha256);
    if (kind != CHECKSUM_GIT_SHA1) return;

    char header[32];
    snprintf(header, sizeof header, "blob %" PRIu64, file_size);
    checksum_add(checksum, (Text){header, strlen(header) + 1}); /* git hashes the NUL too. */
}

void checksum_add(Checksum *checksum, Text bytes) {
    const uint8_t *data = (const uint8_t *)bytes.data;

    if (checksum->kind == CHECKSUM_GIT_SHA1) sha1_update(&checksum->sha1, bytes.length, data);
    if (checksum->kind == CHECKSUM_SHA256) sha256_update(&checksum->sha256, bytes.length, data);
}

static Digest finish(Checksum *checksum) {
    uint8_t raw[SHA256_DIGEST_SIZE];
    size_t length = checksum->kind == CHECKSUM_SHA256 ? SHA256_DIGEST_SIZE : SHA1_DIGEST_SIZE;

    if (checksum->kind == CHECKSUM_SHA256)
        sha256_digest(&checksum->sha256, length, raw);
    else
        sha1_digest(&checksum->sha1, length, raw);

    Digest digest = {0};
    base16_encode_update(digest.text, length, raw);
    return digest;
}

bool checksum_matches(Checksum *checksum, const Digest *expected) {
    if (checksum->kind == CHECKSUM_NONE) return true;

    Digest found = finish(checksum);
    return strcmp(found.text, expected->text) == 0;
}

Digest digest_of(Text text) {
    Checksum checksum;
    checksum_begin(&checksum, CHECKSUM_GIT_SHA1, text.length);
    checksum_add(&checksum, text);
    return finish(&checksum);
}
