#include "text/grammar/token_index.h"

#include "base/utf8.h"
#include "text/grammar/mask.h"
#include "text/grammar/nodes.h"

TokenIndex token_index_layout(Arena *arena, uint32_t vocab_size) {
    TokenIndex index = {.vocab_size = vocab_size, .mask_words = mask_words(vocab_size)};
    index.entries = arena_take(arena, vocab_size, sizeof *index.entries);
    index.plain_masks = arena_take(arena, PLAIN_BYTES_MAX + 1, index.mask_words * sizeof(uint64_t));
    return index;
}

static uint64_t *plain_mask(const TokenIndex *index, uint32_t characters) {
    return index->plain_masks + (size_t)min_u32(characters, PLAIN_BYTES_MAX) * index->mask_words;
}

const uint64_t *token_index_plain(const TokenIndex *index, uint32_t characters) {
    return plain_mask(index, characters);
}

/* GROUP_COUNT for a token without text, which no grammar takes. */
static TokenGroup group_of(const Tokenizer *tokenizer, uint32_t token) {
    Text text = tokenizer_bytes(tokenizer, token);
    if (text.length == 0) return GROUP_COUNT;
    if (tokenizer_is_special(tokenizer, token)) return GROUP_SPECIAL;

    for (size_t i = 0; i < text.length; i++)
        if ((uint8_t)text.data[i] < ' ' || text.data[i] == '"' || text.data[i] == '\\')
            return GROUP_OTHER;
    return text.length <= PLAIN_BYTES_MAX && utf8_is_valid(text) ? GROUP_PLAIN : GROUP_OTHER;
}

static Text text_at(const TokenIndex *index, uint32_t entry) {
    return tokenizer_bytes(index->tokenizer, index->entries[entry].token);
}

/* A merge sort, which borrows the `skip` of each entry. */
static void sort(const TokenIndex *index, uint32_t first, uint32_t end) {
    if (end - first < 2) return;

    IndexEntry *entries = index->entries;
    uint32_t middle = first + (end - first) / 2;
    sort(index, first, middle);
    sort(index, middle, end);

    for (uint32_t i = first, left = first, right = middle; i < end; i++) {
        bool takes_left =
            right == end ||
            (left < middle && literal_order(text_at(index, left), text_at(index, right)) <= 0);
        entries[i].skip = entries[takes_left ? left++ : right++].token;
    }
    for (uint32_t i = first; i < end; i++) entries[i].token = entries[i].skip;
}

static void link_entries(TokenIndex *index, uint32_t first, uint32_t end) {
    IndexEntry *entries = index->entries;

    for (uint32_t i = end; i-- > first;) {
        Text text = text_at(index, i);
        Text before = i > first ? text_at(index, i - 1) : text_of("");

        /* Two tokens may have the same bytes; the second then reads its last one again. */
        uint16_t shared = 0;
        while (shared < min_size(before.length, text.length - 1) &&
               before.data[shared] == text.data[shared])
            shared++;

        uint32_t skip = i + 1;
        while (skip < end && entries[skip].shared >= shared) skip = entries[skip].skip;

        Text rest = text_after(text, shared);
        entries[i] = (IndexEntry){.token = entries[i].token,
                                  .skip = skip,
                                  .shared = shared,
                                  .bytes_left = (uint8_t)min_size(rest.length, UINT8_MAX)};
        memcpy(entries[i].branch, rest.data, min_size(rest.length, sizeof entries[i].branch));
        index->longest = max_u32(index->longest, (uint32_t)text.length);
    }
}

static void fill_plain_masks(const TokenIndex *index) {
    size_t words = index->mask_words;
    memset(index->plain_masks, 0, (PLAIN_BYTES_MAX + 1) * words * sizeof(uint64_t));

    for (uint32_t i = 0; i < index->group_starts[GROUP_PLAIN + 1]; i++)
        mask_add(plain_mask(index, (uint32_t)utf8_count(text_at(index, i))),
                 index->entries[i].token);

    for (size_t i = 0; i < PLAIN_BYTES_MAX * words; i++)
        index->plain_masks[i + words] |= index->plain_masks[i];
}

void token_index_build(TokenIndex *index, const Tokenizer *tokenizer) {
    index->tokenizer = tokenizer;
    uint32_t count = 0;

    for (TokenGroup group = 0; group < GROUP_COUNT; group++) {
        for (uint32_t token = 0; token < index->vocab_size; token++)
            if (group_of(tokenizer, token) == group) index->entries[count++].token = token;

        index->group_starts[group + 1] = count;
        sort(index, index->group_starts[group], count);
        link_entries(index, index->group_starts[group], count);
    }
    fill_plain_masks(index);
}
