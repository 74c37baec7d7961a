/* id.h: the names that answers and their parts go by, such as "msg_0f3a". */
#ifndef SNUG_SERVER_ID_H
#define SNUG_SERVER_ID_H

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/os.h"

typedef struct Id {
    char text[48];
} Id;

static inline Id id_from_seed(const char *prefix, uint64_t seed) {
    uint64_t first = hash_bytes(seed, prefix, strlen(prefix));

    Id id;
    snprintf(id.text, sizeof id.text, "%s_%016" PRIx64 "%08" PRIx32, prefix, first,
             (uint32_t)hash_mix(first));
    return id;
}

static inline Id id_random(const char *prefix) {
    return id_from_seed(prefix, os_random());
}

#endif
