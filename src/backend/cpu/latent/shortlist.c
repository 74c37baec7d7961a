#include "backend/cpu/latent/shortlist.h"

#define DIGIT_BITS 8
#define DIGIT_MAX ((1U << DIGIT_BITS) - 1)

Shortlist shortlist_layout(Arena *arena, uint32_t wanted) {
    return (Shortlist){.candidates = arena_take(arena, wanted, 2 * sizeof(Candidate)),
                       .wanted = wanted};
}

typedef struct Cut {
    uint32_t merit;  /* That of the last candidate to be kept. */
    uint32_t equals; /* How many of those that have it are kept. */
} Cut;

/* Finds the merit a digit at a time, from the highest. */
static Cut find_cut(const Shortlist *list) {
    Cut cut = {.equals = list->wanted};
    uint32_t known = 0;

    for (int shift = 32 - DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        uint32_t counts[DIGIT_MAX + 1] = {0};
        for (uint32_t i = 0; i < list->count; i++) {
            uint32_t merit = list->candidates[i].merit;
            counts[merit >> shift & DIGIT_MAX] += (merit & known) == cut.merit;
        }

        uint32_t digit = DIGIT_MAX;
        for (; digit > 0 && counts[digit] < cut.equals; digit--) cut.equals -= counts[digit];

        cut.merit |= digit << shift;
        known |= DIGIT_MAX << shift;
    }
    return cut;
}

void shortlist_trim(Shortlist *list) {
    if (list->count <= list->wanted) return;

    Cut cut = find_cut(list);
    uint32_t kept = 0;

    for (uint32_t i = 0; i < list->count; i++) {
        Candidate candidate = list->candidates[i];
        bool wins_tie = candidate.merit == cut.merit && cut.equals > 0;

        list->candidates[kept] = candidate;
        kept += candidate.merit > cut.merit || wins_tie;
        cut.equals -= wins_tie;
    }

    list->count = kept;
    list->merit_min = (uint64_t)cut.merit + 1;
}
