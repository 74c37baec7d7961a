/* fingerprint.h: tells checkpoints apart without reading them whole. */
#ifndef SNUG_CHECKPOINT_FINGERPRINT_H
#define SNUG_CHECKPOINT_FINGERPRINT_H

#include "checkpoint/checkpoint.h"

typedef struct Fingerprint {
    uint8_t bytes[16];
} Fingerprint;

/* Of the config, and of the used tensors' names, types, shapes and samples of data. A fine-tune
 * differs from its base, and a copy in other shards does not. An edit that falls between the
 * samples goes unseen. It needs checkpoint_fetch first. */
bool checkpoint_fingerprint(Checkpoint *checkpoint, Fingerprint *fingerprint, Error *err);

/* Of the sizes and times of its files, so it changes with any edit, and with a copy too. */
bool checkpoint_stamp(const Checkpoint *checkpoint, Fingerprint *stamp, Error *err);

/* The same, of only the file that has `tensor`. */
bool checkpoint_stamp_file(const Checkpoint *checkpoint, const StoredTensor *tensor,
                           Fingerprint *stamp, Error *err);

static inline bool fingerprints_match(const Fingerprint *a, const Fingerprint *b) {
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

#endif
