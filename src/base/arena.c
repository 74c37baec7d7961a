#include "base/arena.h"

#include <string.h>

#include "base/os.h"

#define SMALL_ALIGN 16

void *arena_take(Arena *arena, size_t count, size_t item_bytes) {
    size_t start = round_up(arena->used, ARENA_ALIGN);
    arena->used = add_sat(start, mul_sat(count, item_bytes));
    if (arena_is_measuring(arena)) return NULL;

    CHECK(arena->used <= arena->size);
    return arena->base + start;
}

void *arena_keep(Arena *arena, const void *record, size_t bytes) {
    void *kept = arena_take(arena, 1, bytes);
    if (kept && bytes > 0) memcpy(kept, record, bytes);
    return kept;
}

Arena arena_take_arena(Arena *arena, size_t bytes) {
    return (Arena){.base = arena_take(arena, bytes, 1), .size = bytes};
}

void *arena_try_take(Arena *arena, size_t count, size_t item_bytes) {
    CHECK(!arena_is_measuring(arena));

    size_t start = round_up(arena->used, SMALL_ALIGN);
    size_t end = add_sat(start, mul_sat(count, item_bytes));
    if (end > arena->size) return NULL;

    arena->used = end;
    return arena->base + start;
}

size_t arena_room(const Arena *arena) {
    return sub_sat(arena->size, round_up(arena->used, SMALL_ALIGN));
}

bool arena_reserve(Arena *arena, size_t bytes, Error *err) {
    uint8_t *base = os_memory_reserve(bytes, err);
    if (!base) return false;

    *arena = (Arena){.base = base, .size = bytes};
    return true;
}

void arena_release(Arena *arena) {
    if (arena->base) os_memory_release(arena->base, arena->size);
    *arena = (Arena){0};
}
