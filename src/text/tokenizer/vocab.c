#include "text/tokenizer/vocab.h"

#include "base/hash.h"
#include "base/utf8.h"

bool vocab_take(Vocab *vocab, Arena *memory, uint32_t capacity, Error *err) {
    vocab->entries = arena_try_take(memory, capacity, sizeof(VocabEntry));
    if (!vocab->entries || !slots_take(&vocab->by_spelling, memory, capacity))
        return vocab_does_not_fit(err);

    size_t text_bytes = min_size(arena_room(memory), UINT32_MAX);
    if (text_bytes == 0) return vocab_does_not_fit(err);

    memset(vocab->entries, 0, capacity * sizeof(VocabEntry));
    vocab->capacity = capacity;
    vocab->text = buffer_over(arena_try_take(memory, text_bytes, 1), text_bytes);
    return true;
}

/* The slot that holds `spelling`, or the empty one where it belongs. */
static uint32_t *find_slot(const Vocab *vocab, Text spelling) {
    const Slots *slots = &vocab->by_spelling;
    uint32_t *slot = slots_first(slots, hash_bytes(0, spelling.data, spelling.length));

    while (*slot != SLOT_EMPTY && !text_equals(vocab_spelling(vocab, *slot), spelling))
        slot = slots_next(slots, slot);
    return slot;
}

bool vocab_keep(Vocab *vocab, Text text, Text *kept, Error *err) {
    *kept = (Text){vocab->text.data + vocab->text.length, text.length};
    buffer_add(&vocab->text, text);
    return !vocab->text.overflowed || vocab_does_not_fit(err);
}

bool vocab_insert(Vocab *vocab, Text spelling, uint32_t id, Error *err) {
    if (id >= vocab->capacity) return vocab_does_not_fit(err);
    if (spelling.length > SPELLING_BYTES_MAX) return vocab_token_too_long(id, err);
    if (!utf8_is_valid(spelling))
        return fail(err, "token %u is not UTF-8; download or copy the file again", id);

    VocabEntry *entry = &vocab->entries[id];
    uint32_t *slot = find_slot(vocab, spelling);
    if (entry->in_model || entry->added)
        return fail(err, "two tokens have the id %u; use the model's original file", id);
    if (*slot != SLOT_EMPTY)
        return fail(err, "tokens %u and %u are the same; use the model's original file", *slot, id);

    Text kept;
    if (!vocab_keep(vocab, spelling, &kept, err)) return false;

    entry->spelling_offset = (uint32_t)(kept.data - vocab->text.data);
    entry->spelling_length = (uint16_t)kept.length;
    *slot = id;
    return true;
}

bool vocab_set_bytes(Vocab *vocab, uint32_t id, Text bytes, Error *err) {
    CHECK(bytes.length <= TOKEN_BYTES_MAX);

    Text kept = vocab_spelling(vocab, id);
    if (!text_equals(kept, bytes) && !vocab_keep(vocab, bytes, &kept, err)) return false;

    vocab->entries[id].bytes_offset = (uint32_t)(kept.data - vocab->text.data);
    vocab->entries[id].bytes_length = (uint16_t)kept.length;
    return true;
}

uint32_t vocab_find(const Vocab *vocab, Text spelling) {
    return *find_slot(vocab, spelling);
}

uint32_t vocab_find_in_model(const Vocab *vocab, Text spelling) {
    uint32_t id = vocab_find(vocab, spelling);
    return id != NO_TOKEN && vocab->entries[id].in_model ? id : NO_TOKEN;
}

Text vocab_spelling(const Vocab *vocab, uint32_t id) {
    const VocabEntry *entry = &vocab->entries[id];
    return (Text){vocab->text.data + entry->spelling_offset, entry->spelling_length};
}

Text vocab_bytes(const Vocab *vocab, uint32_t id) {
    const VocabEntry *entry = &vocab->entries[id];
    return (Text){vocab->text.data + entry->bytes_offset, entry->bytes_length};
}
