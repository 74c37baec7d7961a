#include "text/tokenizer/fill.h"

#include "text/tokenizer/rewrite.h"
#include "text/tokenizer/settings.h"

bool fill_settings(Tokenizer *tokenizer, const json_t *settings, Error *err) {
    Arena *memory = &tokenizer->memory;
    const json_t *model = json_member(settings, "model");
    const json_t *normalizer = json_member(settings, "normalizer");
    const json_t *pre_tokenizer = json_member(settings, "pre_tokenizer");

    const char *version = "1.0";
    if (!json_read_string(settings, "version", &version, err)) return false;
    if (strcmp(version, "1.0") != 0) return settings_refuse("the version", version, err);

    if (!model) return fail(err, "it has no 'model', so it is no tokenizer; is it the right file?");
    if (!bpe_read_settings(&tokenizer->bpe, model, err)) return false;

    if (!steps_read_normalizer(&tokenizer->normalizer, normalizer, memory, err))
        return fail_in(err, "normalizer");
    if (!steps_read_pre_tokenizer(&tokenizer->pre_tokenizer, pre_tokenizer, memory, err))
        return fail_in(err, "pre_tokenizer");
    if (!post_processor_read(&tokenizer->post_processor, json_member(settings, "post_processor"),
                             err))
        return fail_in(err, "post_processor");
    if (!decoder_read(&tokenizer->decoder, json_member(settings, "decoder"), memory, err))
        return fail_in(err, "decoder");

    return true;
}

bool fill_take_tables(Tokenizer *tokenizer, size_t added_count, size_t merge_count, Error *err) {
    Arena *memory = &tokenizer->memory;

    /* The two sets share this array. */
    tokenizer->raw_added.tokens = arena_try_take(memory, added_count, sizeof(AddedToken));
    if (!tokenizer->raw_added.tokens) return vocab_does_not_fit(err);

    return merges_take(&tokenizer->bpe.merges, memory, merge_count, err) &&
           vocab_take(&tokenizer->vocab, memory, tokenizer->id_capacity, err);
}

bool fill_merge(Tokenizer *tokenizer, Text joined, size_t left_length, Error *err) {
    if (left_length == NOT_A_PAIR) return fail(err, "not a pair; use the model's original file");

    Merge merge = {
        .left = vocab_find(&tokenizer->vocab, (Text){joined.data, left_length}),
        .right = vocab_find(&tokenizer->vocab, text_after(joined, left_length)),
        .result = vocab_find(&tokenizer->vocab, joined),
    };
    if (merge.left == NO_TOKEN || merge.right == NO_TOKEN || merge.result == NO_TOKEN)
        return fail(err,
                    "'%.100s' or a half of it is not in 'vocab'; use the model's original file",
                    joined.data);

    return merges_add(&tokenizer->bpe.merges, merge, err);
}

/* A token that is looked for in normalized text is normalized too, and decodes as that. */
static bool normalize_added(Tokenizer *tokenizer, Arena *workspace, Text *pattern, Error *err) {
    Room room = room_over(workspace);
    Piece piece = {.text = *pattern};
    size_t step = 0;

    Matcher matcher;
    matcher_start(&matcher, tokenizer->matcher_memory);

    if (!rewrite_piece(&tokenizer->normalizer, &step, &piece, &matcher, &room, err)) return false;
    return text_equals(piece.text, *pattern) ||
           vocab_keep(&tokenizer->vocab, piece.text, pattern, err);
}

static bool fill_added_set(Tokenizer *tokenizer, Arena *workspace, AddedSet *set, bool normalized,
                           Error *err) {
    Vocab *vocab = &tokenizer->vocab;

    for (uint32_t id = 0; id < vocab->capacity; id++) {
        const VocabEntry *entry = &vocab->entries[id];
        if (!entry->added || entry->normalized != normalized) continue;

        Text pattern = vocab_spelling(vocab, id);
        if (normalized && !normalize_added(tokenizer, workspace, &pattern, err)) return false;
        if (!decoder_set_bytes(&tokenizer->decoder, vocab, id, pattern, err)) return false;

        if (pattern.length > 0) set->tokens[set->count++] = (AddedToken){pattern, id};
    }

    added_set_index(set);
    return true;
}

bool fill_added_sets(Tokenizer *tokenizer, Arena *workspace, Error *err) {
    AddedSet *raw = &tokenizer->raw_added;
    AddedSet *normalized = &tokenizer->normalized_added;
    if (!fill_added_set(tokenizer, workspace, raw, false, err)) return false;

    normalized->tokens = raw->tokens + raw->count;
    return fill_added_set(tokenizer, workspace, normalized, true, err);
}
