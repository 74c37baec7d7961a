#include "text/tokenizer/bpe.h"

#include <stdio.h>

#include "base/utf8.h"
#include "text/tokenizer/settings.h"

bool bpe_read_settings(Bpe *bpe, const json_t *model, Error *err) {
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};

    /* Old files name no type, and are BPE if they have merges. */
    const char *type = json_object_get(model, "merges") ? "BPE" : "without merges";
    if (!json_read_string(model, "type", &type, err)) return false;
    if (strcmp(type, "BPE") != 0) return settings_refuse("the model", type, err);

    for (size_t i = 0; i < COUNT(affixes); i++) {
        if (json_text(json_member(model, affixes[i])).length > 0)
            return settings_refuse("the BPE setting", affixes[i], err);
    }

    if (json_number_value(json_member(model, "dropout")) != 0)
        return settings_refuse("the BPE setting", "dropout", err);

    return json_read_bool(model, "ignore_merges", &bpe->ignore_merges, err) &&
           json_read_bool(model, "byte_fallback", &bpe->byte_fallback, err) &&
           json_read_bool(model, "fuse_unk", &bpe->fuse_unknown, err);
}

bool bpe_find_base_tokens(Bpe *bpe, const json_t *model, const Vocab *vocab, Error *err) {
    const char *unknown = NULL;
    if (!json_read_string(model, "unk_token", &unknown, err)) return false;

    bpe->names_unknown = unknown != NULL;
    bpe->unknown_id = unknown ? vocab_find_in_model(vocab, text_of(unknown)) : NO_TOKEN;

    for (uint32_t code = 0; code < COUNT(bpe->character_ids); code++) {
        char spelling[UTF8_BYTES_MAX];
        size_t length = utf8_encode(code, spelling);
        bpe->character_ids[code] = vocab_find_in_model(vocab, (Text){spelling, length});
    }

    for (uint32_t byte = 0; byte < COUNT(bpe->byte_ids); byte++) {
        char spelling[sizeof "<0xFF>"];
        snprintf(spelling, sizeof spelling, "<0x%02X>", byte);
        bpe->byte_ids[byte] = vocab_find_in_model(vocab, text_of(spelling));
    }
    return true;
}

static bool has_byte_tokens(const Bpe *bpe, Text character) {
    for (size_t i = 0; i < character.length; i++) {
        if (bpe->byte_ids[(uint8_t)character.data[i]] == NO_TOKEN) return false;
    }
    return bpe->byte_fallback;
}

static bool add_byte_tokens(const Bpe *bpe, Text character, Room *room, Error *err) {
    for (size_t i = 0; i < character.length; i++) {
        if (!room_add_id(room, bpe->byte_ids[(uint8_t)character.data[i]], err)) return false;
    }
    return true;
}

static bool add_unknown(const Bpe *bpe, Room *room, Error *err) {
    if (bpe->unknown_id != NO_TOKEN) return room_add_id(room, bpe->unknown_id, err);

    return fail_as(err, ERROR_USAGE,
                   "the text has a character with no token, and the tokenizer's unk_token is not "
                   "in its vocabulary; leave the character out");
}

/* As in tokenizers, an unknown token waits for the next known character: bytes overtake it. */
static bool add_characters(const Bpe *bpe, const Vocab *vocab, Text word, Room *room, Error *err) {
    bool owes_unknown = false;

    while (word.length > 0) {
        Utf8Char next = utf8_decode(word);
        Text character = {word.data, next.length};
        word = text_after(word, next.length);

        uint32_t id = next.code < COUNT(bpe->character_ids) ? bpe->character_ids[next.code]
                                                            : vocab_find_in_model(vocab, character);
        if (id != NO_TOKEN) {
            if (owes_unknown && !add_unknown(bpe, room, err)) return false;
            if (!room_add_id(room, id, err)) return false;
            owes_unknown = false;
        } else if (has_byte_tokens(bpe, character)) {
            if (!add_byte_tokens(bpe, character, room, err)) return false;
        } else if (bpe->names_unknown) {
            if (owes_unknown && !bpe->fuse_unknown && !add_unknown(bpe, room, err)) return false;
            owes_unknown = true;
        }
    }

    return !owes_unknown || add_unknown(bpe, room, err);
}

bool bpe_encode(const Bpe *bpe, const Vocab *vocab, Text word, Room *room, Error *err) {
    uint32_t whole = bpe->ignore_merges ? vocab_find_in_model(vocab, word) : NO_TOKEN;
    if (whole != NO_TOKEN) return room_add_id(room, whole, err);

    size_t first = room->id_count;
    return add_characters(bpe, vocab, word, room, err) &&
           merges_apply(&bpe->merges, room, first, err);
}
