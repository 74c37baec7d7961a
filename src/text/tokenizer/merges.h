/* merges.h: the ranked pairs of BPE, and applying them to a word. */
#ifndef SNUG_TEXT_TOKENIZER_MERGES_H
#define SNUG_TEXT_TOKENIZER_MERGES_H

#include "text/tokenizer/room.h"
#include "text/tokenizer/slots.h"

#define NO_RANK SLOT_EMPTY

typedef struct Merge {
    uint32_t left;
    uint32_t right;
    uint32_t result;
} Merge;

typedef struct Merges {
    Merge *by_rank;
    uint32_t count;
    uint32_t capacity;
    Slots by_pair;

    /* NULL, or as in SentencePiece, a rank for each token, which all pairs that make it share. */
    uint32_t *result_ranks;
} Merges;

bool merges_take(Merges *merges, Arena *memory, size_t capacity, Error *err);

/* In order of rank. A pair that comes twice gets the later rank. */
bool merges_add(Merges *merges, Merge merge, Error *err);

/* Merges the room's ids from `first` on, in place: the lowest rank first, and of equals the
 * leftmost. Takes O(n log n) time, and under five bytes of scratch an id. */
bool merges_apply(const Merges *merges, Room *room, size_t first, Error *err);

#endif
