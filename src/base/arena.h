/* arena.h: bump allocation from a fixed block.
 * A zeroed Arena only counts, so one layout function both measures and carves. */
#ifndef SNUG_BASE_ARENA_H
#define SNUG_BASE_ARENA_H

#include "base/size.h"

#define ARENA_ALIGN 64

typedef struct Arena {
    uint8_t *base; /* NULL while measuring. */
    size_t size;
    size_t used; /* Save and restore it to free everything taken in between. */
} Arena;

static inline bool arena_is_measuring(const Arena *arena) {
    return arena->base == NULL;
}

/* For layouts: cannot fail, as the same calls were measured. NULL while measuring.
 * Aligned to a cache line, and not zeroed. */
void *arena_take(Arena *arena, size_t count, size_t item_bytes);

/* For layouts: a copy of a record that was built on the stack. NULL while measuring. */
void *arena_keep(Arena *arena, const void *record, size_t bytes);

/* For layouts: an arena inside this one, which measures when this one does. */
Arena arena_take_arena(Arena *arena, size_t bytes);

/* For sizes that input decides: NULL when there is no room. Aligned to 16, and not zeroed. */
void *arena_try_take(Arena *arena, size_t count, size_t item_bytes);

/* The most that one arena_try_take can still give. */
size_t arena_room(const Arena *arena);

/* Maps zeroed memory and touches every page, so that it cannot be missing later. */
bool arena_reserve(Arena *arena, size_t bytes, Error *err);
void arena_release(Arena *arena);

#endif
