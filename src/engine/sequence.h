/* sequence.h: a running request's place in the cache: its pages, its slot, and the prefixes that it
 * takes from others and leaves for them. Engine thread only.
 *
 * Windows and fixed states live in the slot and cannot be rewound, so a prefix is reused only up to
 * a snapshot. They are taken where the next request is likeliest to part from this one: at the end
 * of the prompt, at the end of the answer, and where this one parted from an earlier one. */
#ifndef SNUG_ENGINE_SEQUENCE_H
#define SNUG_ENGINE_SEQUENCE_H

#include "engine/draft.h"
#include "engine/kv_pool.h"
#include "engine/request_state.h"
#include "engine/snapshots.h"

typedef struct Cache {
    KvPool *pool;
    Snapshots *snapshots; /* NULL for a model that has only pages. */
    bool has_states;
    bool forgets_prefixes;
} Cache;

typedef struct Sequence {
    Request *request; /* NULL while it is spare. */
    uint32_t *pages;
    uint32_t slot;
    uint32_t page_count;
    uint32_t computed; /* Tokens that the next step finds cached. Full pages are shared. */

    uint32_t parting;       /* Where its cached pages ended, if no snapshot was there. */
    uint32_t saving;        /* The snapshot that its latest step writes, until that is counted. */
    uint64_t answer_prefix; /* Of its latest snapshot past the prompt, which the next replaces. */

    Drafter drafter;
    uint32_t drafted; /* Guesses after the request's tokens, in the step in flight. */
} Sequence;

static inline uint32_t pages_for(uint32_t tokens) {
    return (uint32_t)divide_up(tokens, KV_PAGE_TOKENS);
}

static inline uint32_t sequence_tokens_left(const Sequence *sequence) {
    return sequence->request->length - sequence->computed;
}

/* On a sequence that has its table and slot. Takes pages for all the tokens that the request has so
 * far, or nothing if that leaves under `spare_pages`. `restore` gets the snapshot to start from. */
bool sequence_start(Sequence *sequence, const Cache *cache, Request *request, uint32_t spare_pages,
                    uint32_t *restore);

void sequence_release(Sequence *sequence, const Cache *cache);

/* How many of `rows_max` rows to run next. If they end at a snapshot, `saving` is set. */
uint32_t sequence_next_rows(Sequence *sequence, const Cache *cache, uint32_t rows_max);

/* For a sequence with one token left to run: drafts up to `count_max` more, and finds them pages.
 */
void sequence_draft(Sequence *sequence, const Cache *cache, uint32_t count_max);

/* Counts a step's rows, but for its guesses, as cached. */
void sequence_advance(Sequence *sequence, const Cache *cache, uint32_t rows);

/* Once its samples are taken: advances over the guesses that were right, and says how many. */
uint32_t sequence_settle_draft(Sequence *sequence, const Cache *cache);

#endif
