#include "text/tokenizer/merges.h"

#include "base/hash.h"
#include "text/tokenizer/vocab.h"

/* Ranks under one leaf of a word's tree. Most words fit in one, and are simply scanned. */
#define BLOCK 16

bool merges_take(Merges *merges, Arena *memory, size_t capacity, Error *err) {
    merges->by_rank = arena_try_take(memory, capacity, sizeof(Merge));
    if (!merges->by_rank || !slots_take(&merges->by_pair, memory, capacity))
        return vocab_does_not_fit(err);

    merges->capacity = (uint32_t)capacity;
    return true;
}

/* The slot that holds the pair's rank, or the empty one where it belongs. */
static uint32_t *find_slot(const Merges *merges, uint32_t left, uint32_t right) {
    uint32_t *slot = slots_first(&merges->by_pair, hash_mix((uint64_t)left << 32 | right));

    for (; *slot != SLOT_EMPTY; slot = slots_next(&merges->by_pair, slot)) {
        const Merge *merge = &merges->by_rank[*slot];
        if (merge->left == left && merge->right == right) break;
    }
    return slot;
}

bool merges_add(Merges *merges, Merge merge, Error *err) {
    if (merges->count == merges->capacity) return vocab_does_not_fit(err);

    merges->by_rank[merges->count] = merge;
    *find_slot(merges, merge.left, merge.right) = merges->count++;
    return true;
}

/* A heap with links between symbols would take several times the memory of this tree. */
typedef struct Word {
    const Merges *merges;
    size_t length;
    uint32_t *ids;   /* NO_TOKEN where a symbol has merged into its left neighbour. */
    uint32_t *ranks; /* Of each symbol with the next. */

    /* The least rank under each node. Node 1 is the root, and node `leaves` the first block. */
    uint32_t *tree;
    size_t leaves;
} Word;

/* The gap is no longer than a token. Gives `length` after the last symbol. */
static size_t next_symbol(const Word *word, size_t at) {
    size_t next = at + 1;
    while (next < word->length && word->ids[next] == NO_TOKEN) next++;
    return next;
}

static size_t previous_symbol(const Word *word, size_t at) {
    size_t previous = at - 1;
    while (word->ids[previous] == NO_TOKEN) previous--;
    return previous;
}

static uint32_t rank_at(const Word *word, size_t at) {
    size_t next = next_symbol(word, at);
    if (next >= word->length) return NO_RANK;

    const Merges *merges = word->merges;
    uint32_t index = *find_slot(merges, word->ids[at], word->ids[next]);
    if (index == SLOT_EMPTY || !merges->result_ranks) return index;
    return merges->result_ranks[merges->by_rank[index].result];
}

static uint32_t least_below(const Word *word, size_t node) {
    if (node < word->leaves) return min_u32(word->tree[2 * node], word->tree[2 * node + 1]);

    size_t start = (node - word->leaves) * BLOCK;
    size_t end = min_size(start + BLOCK, word->length);

    uint32_t least = NO_RANK;
    for (size_t i = start; i < end; i++) least = min_u32(least, word->ranks[i]);
    return least;
}

static void refresh_block(Word *word, size_t block) {
    for (size_t node = word->leaves + block; node > 0; node /= 2) {
        uint32_t least = least_below(word, node);
        if (word->tree[node] == least) return;
        word->tree[node] = least;
    }
}

static size_t leftmost_with_rank(const Word *word, uint32_t rank) {
    size_t node = 1;
    while (node < word->leaves) node = word->tree[2 * node] == rank ? 2 * node : 2 * node + 1;

    size_t at = (node - word->leaves) * BLOCK;
    while (word->ranks[at] != rank) at++;
    return at;
}

static void merge_once(Word *word, uint32_t rank) {
    size_t left = leftmost_with_rank(word, rank);
    size_t right = next_symbol(word, left);
    size_t before = left > 0 ? previous_symbol(word, left) : left;

    const Merges *merges = word->merges;
    uint32_t index =
        merges->result_ranks ? *find_slot(merges, word->ids[left], word->ids[right]) : rank;

    word->ids[left] = merges->by_rank[index].result;
    word->ids[right] = NO_TOKEN;

    word->ranks[right] = NO_RANK;
    word->ranks[left] = rank_at(word, left);
    if (before != left) word->ranks[before] = rank_at(word, before);

    refresh_block(word, left / BLOCK);
    if (right / BLOCK != left / BLOCK) refresh_block(word, right / BLOCK);
    if (before / BLOCK != left / BLOCK) refresh_block(word, before / BLOCK);
}

bool merges_apply(const Merges *merges, Room *room, size_t first, Error *err) {
    Word word = {.merges = merges, .length = room->id_count - first, .leaves = 1};
    if (word.length < 2) return true;

    while (word.leaves * BLOCK < word.length) word.leaves *= 2;
    if ((word.length + 2 * word.leaves) * sizeof(uint32_t) > room_scratch_bytes(room))
        return room_is_full(err);

    word.ids = room->ids + first;
    word.ranks = room_scratch(room);
    word.tree = word.ranks + word.length;

    for (size_t i = 0; i < word.length; i++) word.ranks[i] = rank_at(&word, i);
    for (size_t node = 2 * word.leaves - 1; node > 0; node--)
        word.tree[node] = least_below(&word, node);

    while (word.tree[1] != NO_RANK) merge_once(&word, word.tree[1]);

    room->id_count = first;
    for (size_t i = 0; i < word.length; i = next_symbol(&word, i))
        room->ids[room->id_count++] = word.ids[i];
    return true;
}
