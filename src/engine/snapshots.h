/* snapshots.h: the books on copies of fixed states, each taken at the end of a cached page.
 * They name their prefix by its serial in the KV pool, so one whose page is gone simply ages out.
 * Engine thread only. */
#ifndef SNUG_ENGINE_SNAPSHOTS_H
#define SNUG_ENGINE_SNAPSHOTS_H

#include "base/arena.h"

#define NO_SNAPSHOT UINT32_MAX

typedef struct Snapshots Snapshots;

/* NULL while the arena is measuring. */
Snapshots *snapshots_layout(Arena *arena, uint32_t count);

uint32_t snapshots_find(const Snapshots *snapshots, uint64_t prefix);

/* Makes it the last to be evicted, and one that its taker may no longer replace. */
void snapshots_use(Snapshots *snapshots, uint32_t snapshot);

/* One to write in this step: that of the `outdated` prefix, unless it has been used, and else the
 * one unused for longest. NO_SNAPSHOT when all are being written. */
uint32_t snapshots_claim(Snapshots *snapshots, uint64_t outdated);

/* Once it is written. */
void snapshots_name(Snapshots *snapshots, uint32_t snapshot, uint64_t prefix);

#endif
