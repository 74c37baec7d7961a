/* key.h: the one secret of a cluster, from which its other keys derive. */
#ifndef SNUG_CLUSTER_ACCESS_KEY_H
#define SNUG_CLUSTER_ACCESS_KEY_H

#include "base/file.h"

#define KEY_START "snug1-"

typedef struct ClusterKey {
    uint8_t secret[16];
} ClusterKey;

typedef struct KeyText {
    char text[48];
} KeyText;

ClusterKey cluster_key_fresh(void);

/* "snug1-" and 36 hex digits, of which the last four catch a slip in copying. */
KeyText cluster_key_text(const ClusterKey *key);

/* Text that starts otherwise is a passphrase. A failure is ERROR_USAGE, and never repeats it. */
bool cluster_key_parse(Text text, ClusterKey *key, Error *err);

typedef enum KeyPurpose {
    KEY_OF_HEAD,
    KEY_OF_WORKERS,
    KEY_OF_BEACON,
} KeyPurpose;

#define DERIVED_KEY_BYTES 32

void cluster_key_derive(const ClusterKey *key, KeyPurpose purpose, uint8_t out[DERIVED_KEY_BYTES]);

/* In binary, as ZeroMQ's socket options take them and as its ZAP requests give them. */
typedef struct CurvePair {
    uint8_t public_key[DERIVED_KEY_BYTES];
    uint8_t secret_key[DERIVED_KEY_BYTES];
} CurvePair;

/* False where ZeroMQ was built without CURVE. */
bool cluster_key_pair(const ClusterKey *key, KeyPurpose purpose, CurvePair *pair, Error *err);

/* The key that a head at `address` had before, or else a fresh one, which is stored at `path`.
 * Where it cannot be stored, warns and leaves `path` empty. False for a damaged file. */
bool cluster_key_recall(const char *address, ClusterKey *key, Path *path, Error *err);

#endif
