#include "text/tokenizer/internal.h"

/* Some files list a few tokens more than their model has. They load, and fail only when used. */
#define SPARE_IDS 1024

/* For merges, text and added tokens together. A merge takes 20, and vocabularies converted from
 * tiktoken have 2.2 a token: Llama 3 needs 57 in all. */
#define SHARED_BYTES_PER_TOKEN 72

Tokenizer *tokenizer_layout(Arena *arena, uint32_t vocab_size) {
    size_t id_capacity = min_size(add_sat(vocab_size, SPARE_IDS), NO_TOKEN);
    size_t bytes_per_token =
        sizeof(VocabEntry) + SLOTS_PER_ITEM * sizeof(uint32_t) + SHARED_BYTES_PER_TOKEN;

    Tokenizer *tokenizer = arena_take(arena, 1, sizeof *tokenizer);
    Arena memory = arena_take_arena(arena, mul_sat(id_capacity, bytes_per_token));
    Arena matcher_memory = arena_take_arena(arena, MATCHER_BYTES);
    if (!tokenizer) return NULL;

    *tokenizer = (Tokenizer){
        .vocab_size = vocab_size,
        .id_capacity = (uint32_t)id_capacity,
        .memory = memory,
        .matcher_memory = matcher_memory,
    };
    return tokenizer;
}

void tokenizer_close(Tokenizer *tokenizer) {
    if (!tokenizer) return;

    steps_close(&tokenizer->normalizer);
    steps_close(&tokenizer->pre_tokenizer);
}

Text tokenizer_bytes(const Tokenizer *tokenizer, uint32_t id) {
    return id < tokenizer->vocab.capacity ? vocab_bytes(&tokenizer->vocab, id) : text_of("");
}

bool tokenizer_is_special(const Tokenizer *tokenizer, uint32_t id) {
    return id < tokenizer->vocab.capacity && tokenizer->vocab.entries[id].special;
}

bool tokenizer_is_affix(const Tokenizer *tokenizer, Tokens tokens, uint32_t position) {
    const Affix *before = &tokenizer->post_processor.before;
    const Affix *after = &tokenizer->post_processor.after;
    size_t to_end = tokens.count - position;
    uint32_t id = tokens.ids[position];

    return (position < before->count && id == before->ids[position]) ||
           (to_end <= after->count && id == after->ids[after->count - to_end]);
}

bool tokenizer_strips_first_space(const Tokenizer *tokenizer) {
    return tokenizer->decoder.strips_first_space;
}

bool tokenizer_find_added(const Tokenizer *tokenizer, Text content, uint32_t *id) {
    const Vocab *vocab = &tokenizer->vocab;
    uint32_t found = vocab->capacity > 0 ? vocab_find(vocab, content) : NO_TOKEN;
    if (found >= tokenizer->vocab_size || !vocab->entries[found].added) return false;

    *id = found;
    return true;
}
