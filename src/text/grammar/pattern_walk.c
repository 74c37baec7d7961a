#include "text/grammar/pattern_walk.h"

#include "text/grammar/mask.h"

typedef struct Position {
    StringPlace place;
    uint32_t code;
    uint32_t bytes_left; /* Of a character. */
} Position;

typedef struct Walk {
    const Grammar *grammar;
    const StringRule *rule;
    Position path[PLAIN_BYTES_MAX + 1];
} Walk;

/* The bytes of a plain token are known to be UTF-8. */
static bool take_byte(Walk *walk, uint32_t at, uint8_t byte) {
    const Position *from = &walk->path[at];
    Position *to = &walk->path[at + 1];

    uint32_t left = from->bytes_left > 0
                        ? from->bytes_left - 1
                        : (uint32_t)(byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0);
    to->code = from->bytes_left > 0 ? from->code << 6 | (byte & 0x3FU)
               : left > 0           ? byte & 0x3FU >> left
                                    : byte;
    to->bytes_left = left;
    to->place =
        left > 0 ? from->place : string_after(walk->grammar, walk->rule, from->place, to->code);
    return left > 0 || string_is_viable(walk->grammar, walk->rule, to->place);
}

uint32_t pattern_walk(const TokenIndex *index, const Grammar *grammar, const StringRule *rule,
                      StringPlace start, uint64_t *mask) {
    Walk walk = {.grammar = grammar, .rule = rule, .path = {{.place = start}}};
    uint32_t end = index->group_starts[GROUP_PLAIN + 1];
    uint32_t farthest = 0;
    uint32_t taken = 0;

    for (uint32_t i = index->group_starts[GROUP_PLAIN]; i < end;) {
        const IndexEntry *entry = &index->entries[i];
        taken = min_u32(taken, entry->shared);

        if (mask_has(mask, entry->token)) {
            i++;
            continue;
        }

        uint32_t length = token_index_length(index, entry);
        while (taken < length && take_byte(&walk, taken, token_index_byte(index, entry, taken)))
            taken++;

        if (taken == length) {
            mask_add(mask, entry->token);
            farthest = max_u32(farthest, string_distance(grammar, rule, walk.path[length].place));
        }
        i = token_index_next(index, i, end, taken);
    }
    return farthest;
}
