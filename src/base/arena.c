#include "base/arena.h"

#include <string.h>

#include "base/os.h"
#include "base/poison.h"

#define SMALL_ALIGN 16

/* Only fuzzers pay for a gap between small items, as it changes how much fits. */
#ifdef SNUG_FUZZING
#define GUARD_BYTES 16
#else
#define GUARD_BYTES 0
#endif

/* Opens the last item to the sanitizer, and closes what follows it. */
static void *guard(const Arena *arena, size_t start) {
    if (GUARD_BYTES > 0) {
        UNPOISON(arena->base + start, arena->used - start);
        POISON(arena->base + arena->used, min_size(arena->size - arena->used, ARENA_ALIGN));
    }
    return arena->base + start;
}

static size_t next_small_start(const Arena *arena) {
    if (arena->used == 0) return 0;
    return round_up(add_sat(arena->used, GUARD_BYTES), SMALL_ALIGN);
}

void *arena_take(Arena *arena, size_t count, size_t item_bytes) {
    size_t start = round_up(arena->used, ARENA_ALIGN);
    arena->used = add_sat(start, mul_sat(count, item_bytes));
    if (arena_is_measuring(arena)) return NULL;

    CHECK(arena->used <= arena->size);
    return guard(arena, start);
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

    size_t start = next_small_start(arena);
    size_t end = add_sat(start, mul_sat(count, item_bytes));
    if (end > arena->size) return NULL;

    arena->used = end;
    return guard(arena, start);
}

size_t arena_room(const Arena *arena) {
    return sub_sat(arena->size, next_small_start(arena));
}

bool arena_reserve(Arena *arena, size_t bytes, Error *err) {
    uint8_t *base = os_memory_reserve(bytes, err);
    if (!base) return false;

    *arena = (Arena){.base = base, .size = bytes};
    return true;
}

void arena_release(Arena *arena) {
    if (arena->base) {
        if (GUARD_BYTES > 0) UNPOISON(arena->base, arena->size);
        os_memory_release(arena->base, arena->size);
    }
    *arena = (Arena){0};
}
