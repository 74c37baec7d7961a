#include "engine/snapshots.h"

#include <string.h>

typedef struct Snapshot {
    uint64_t prefix;  /* 0 while empty or being written. */
    uint64_t used_at; /* 0 while empty. */
    bool is_claimed;
    bool was_restored;
} Snapshot;

/* They are few, so every search is a scan. */
struct Snapshots {
    Snapshot *entries;
    uint32_t count;
    uint64_t clock;
};

Snapshots *snapshots_layout(Arena *arena, uint32_t count) {
    Snapshots snapshots = {.entries = arena_take(arena, count, sizeof(Snapshot)), .count = count};
    if (snapshots.entries) memset(snapshots.entries, 0, count * sizeof(Snapshot));
    return arena_keep(arena, &snapshots, sizeof snapshots);
}

uint32_t snapshots_find(const Snapshots *snapshots, uint64_t prefix) {
    for (uint32_t i = 0; i < snapshots->count && prefix != 0; i++)
        if (snapshots->entries[i].prefix == prefix) return i;
    return NO_SNAPSHOT;
}

void snapshots_use(Snapshots *snapshots, uint32_t snapshot) {
    snapshots->entries[snapshot].used_at = ++snapshots->clock;
    snapshots->entries[snapshot].was_restored = true;
}

static uint32_t least_used(const Snapshots *snapshots) {
    const Snapshot *entries = snapshots->entries;
    uint32_t best = NO_SNAPSHOT;

    for (uint32_t i = 0; i < snapshots->count; i++)
        if (!entries[i].is_claimed &&
            (best == NO_SNAPSHOT || entries[i].used_at < entries[best].used_at))
            best = i;
    return best;
}

uint32_t snapshots_claim(Snapshots *snapshots, uint64_t outdated) {
    uint32_t chosen = snapshots_find(snapshots, outdated);
    if (chosen == NO_SNAPSHOT || snapshots->entries[chosen].was_restored)
        chosen = least_used(snapshots);

    if (chosen != NO_SNAPSHOT) snapshots->entries[chosen] = (Snapshot){.is_claimed = true};
    return chosen;
}

void snapshots_name(Snapshots *snapshots, uint32_t snapshot, uint64_t prefix) {
    bool is_repeat = snapshots_find(snapshots, prefix) != NO_SNAPSHOT;
    snapshots->entries[snapshot] =
        is_repeat ? (Snapshot){0} : (Snapshot){.prefix = prefix, .used_at = ++snapshots->clock};
}
