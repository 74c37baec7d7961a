/* slots.h: an open-addressed hash index into an array that its user holds. */
#ifndef SNUG_TEXT_TOKENIZER_SLOTS_H
#define SNUG_TEXT_TOKENIZER_SLOTS_H

#include <string.h>

#include "base/arena.h"

#define SLOT_EMPTY UINT32_MAX

/* Half stay empty, so that a search for what is absent ends soon. */
#define SLOTS_PER_ITEM 2

typedef struct Slots {
    uint32_t *values;
    size_t count;
} Slots;

static inline bool slots_take(Slots *slots, Arena *arena, size_t items_max) {
    slots->count = add_sat(mul_sat(items_max, SLOTS_PER_ITEM), 1);
    if (slots->count > UINT32_MAX) return false;

    slots->values = arena_try_take(arena, slots->count, sizeof(uint32_t));
    if (slots->values) memset(slots->values, 0xFF, slots->count * sizeof(uint32_t));
    return slots->values != NULL;
}

static inline uint32_t *slots_first(const Slots *slots, uint64_t hash) {
    return slots->values + ((hash >> 32) * slots->count >> 32);
}

static inline uint32_t *slots_next(const Slots *slots, uint32_t *slot) {
    return slot + 1 < slots->values + slots->count ? slot + 1 : slots->values;
}

#endif
