#include "text/tokenizer/internal.h"
#include "text/tokenizer/outline.h"
#include "text/tokenizer/rewrite.h"
#include "text/tokenizer/settings.h"

/* Holds the settings, one added token or one merge. Real settings take a few KiB. */
#define DRAFT_BYTES (64 * KIB)

/* The settings as a tree, and one added token as a tree and then normalized. */
#define TREE_BYTES (896 * KIB)

#define NOT_A_PAIR SIZE_MAX

typedef struct Loader {
    Tokenizer *tokenizer;
    Arena *workspace;
    JsonStream stream;
    Buffer draft;
    Outline outline;
} Loader;

/* The file is streamed, so neither its size nor its layout matters. */
size_t tokenizer_load_workspace_bytes(uint32_t vocab_size) {
    (void)vocab_size;
    return JSON_STREAM_WINDOW_BYTES + DRAFT_BYTES + TREE_BYTES;
}

static bool read_settings(Tokenizer *tokenizer, const json_t *settings, Error *err) {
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

static bool take_tables(Tokenizer *tokenizer, const Outline *outline, Error *err) {
    Arena *memory = &tokenizer->memory;

    /* The two sets share this array. */
    tokenizer->raw_added.tokens =
        arena_try_take(memory, outline->added_tokens.count, sizeof(AddedToken));
    if (!tokenizer->raw_added.tokens) return vocab_does_not_fit(err);

    return merges_take(&tokenizer->bpe.merges, memory, outline->merges.count, err) &&
           vocab_take(&tokenizer->vocab, memory, tokenizer->id_capacity, err);
}

static bool read_vocab(Loader *loader, Error *err) {
    JsonStream *stream = &loader->stream;
    Vocab *vocab = &loader->tokenizer->vocab;

    if (loader->outline.vocab.count == 0)
        return fail(err, "its 'vocab' is missing or empty; use the model's original file");

    json_stream_seek(stream, loader->outline.vocab.offset);

    for (size_t i = 0; json_stream_member(stream, i, &loader->draft); i++) {
        Text spelling = buffer_text(&loader->draft);
        uint32_t id = json_stream_u32(stream);

        if (!json_stream_check(stream, err)) return false;
        if (loader->draft.overflowed) return vocab_token_too_long(id, err);

        if (!vocab_insert(vocab, spelling, id, err) ||
            !decoder_set_bytes(&loader->tokenizer->decoder, vocab, id, spelling, err))
            return false;

        vocab->entries[id].in_model = true;
    }
    return json_stream_check(stream, err);
}

/* Reads ["a", "b"] or "a b" as "ab". Gives the length of "a", or NOT_A_PAIR. */
static size_t read_pair(JsonStream *stream, Buffer *joined) {
    size_t left_length = 0;
    buffer_clear(joined);

    if (json_stream_peek(stream) == '[') {
        size_t count = 0;
        for (; json_stream_element(stream, count); count++) {
            left_length = joined->length;
            json_stream_string(stream, joined);
        }
        return count == 2 ? left_length : NOT_A_PAIR;
    }

    json_stream_string(stream, joined);
    char *space = memchr(joined->data, ' ', joined->length);
    if (!space) return NOT_A_PAIR;

    left_length = (size_t)(space - joined->data);
    memmove(space, space + 1, joined->length - left_length);
    joined->length--;
    return left_length;
}

static bool add_merge(Tokenizer *tokenizer, Text joined, size_t left_length, Error *err) {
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

static bool read_merges(Loader *loader, Error *err) {
    JsonStream *stream = &loader->stream;
    if (loader->outline.merges.count == 0) return true;

    json_stream_seek(stream, loader->outline.merges.offset);

    for (size_t i = 0; json_stream_element(stream, i); i++) {
        bool is_line = json_stream_peek(stream) == '"';
        size_t left_length = read_pair(stream, &loader->draft);
        Text joined = buffer_text(&loader->draft);
        if (!json_stream_check(stream, err)) return false;
        if (loader->draft.overflowed) left_length = NOT_A_PAIR;

        /* The header of a merges.txt, which some files carried over. */
        Text left = {joined.data, min_size(left_length, joined.length)};
        if (is_line && text_starts_with(left, text_of("#version"))) continue;

        if (!add_merge(loader->tokenizer, joined, left_length, err))
            return fail_in(err, "merge %zu", i);
    }
    return json_stream_check(stream, err);
}

static bool read_added_flags(VocabEntry *entry, const json_t *token, Error *err) {
    bool special = false;
    if (!json_read_bool(token, "special", &special, err)) return false;

    bool normalized = !special;
    bool single_word = false;
    bool lstrip = false;
    bool rstrip = false;

    if (!json_read_bool(token, "normalized", &normalized, err) ||
        !json_read_bool(token, "single_word", &single_word, err) ||
        !json_read_bool(token, "lstrip", &lstrip, err) ||
        !json_read_bool(token, "rstrip", &rstrip, err))
        return false;

    entry->added = true;
    entry->special |= special;
    entry->normalized = normalized;
    entry->single_word = single_word;
    entry->lstrip = lstrip;
    entry->rstrip = rstrip;
    return true;
}

/* As tokenizers does, ignores the id in the file: a new token gets the next one. */
static bool add_token(Vocab *vocab, const json_t *token, uint32_t *next_id, Error *err) {
    const json_t *content = json_member(token, "content");
    if (!json_is_string(content)) return fail(err, "no 'content'; use the model's original file");

    Text spelling = json_text(content);
    if (spelling.length == 0) return true;

    uint32_t id = vocab_find(vocab, spelling);
    if (id == NO_TOKEN) {
        id = (*next_id)++;
        if (!vocab_insert(vocab, spelling, id, err)) return false;
    }
    return read_added_flags(&vocab->entries[id], token, err);
}

static bool read_added_tokens(Loader *loader, Error *err) {
    JsonStream *stream = &loader->stream;
    if (loader->outline.added_tokens.count == 0) return true;

    uint32_t next_id = (uint32_t)loader->outline.vocab.count;
    size_t mark = loader->workspace->used;
    json_stream_seek(stream, loader->outline.added_tokens.offset);

    for (size_t i = 0; i < loader->outline.added_tokens.count; i++) {
        json_stream_element(stream, i);
        const json_t *token = outline_read_value(stream, &loader->draft, loader->workspace, err);

        if (!token || !add_token(&loader->tokenizer->vocab, token, &next_id, err))
            return fail_in(err, "added token %zu", i);
        loader->workspace->used = mark;
    }
    return true;
}

/* A token that is looked for in normalized text is normalized too, and decodes as that. */
static bool normalize_added(Loader *loader, Text *pattern, Error *err) {
    Tokenizer *tokenizer = loader->tokenizer;
    Room room = room_over(loader->workspace);
    Piece piece = {.text = *pattern};
    size_t step = 0;

    Matcher matcher;
    matcher_start(&matcher, tokenizer->matcher_memory);

    if (!rewrite_piece(&tokenizer->normalizer, &step, &piece, &matcher, &room, err)) return false;
    return text_equals(piece.text, *pattern) ||
           vocab_keep(&tokenizer->vocab, piece.text, pattern, err);
}

static bool fill_added_set(Loader *loader, AddedSet *set, bool normalized, Error *err) {
    Vocab *vocab = &loader->tokenizer->vocab;

    for (uint32_t id = 0; id < vocab->capacity; id++) {
        const VocabEntry *entry = &vocab->entries[id];
        if (!entry->added || entry->normalized != normalized) continue;

        Text pattern = vocab_spelling(vocab, id);
        if (normalized && !normalize_added(loader, &pattern, err)) return false;
        if (!decoder_set_bytes(&loader->tokenizer->decoder, vocab, id, pattern, err)) return false;

        if (pattern.length > 0) set->tokens[set->count++] = (AddedToken){pattern, id};
    }

    added_set_index(set);
    return true;
}

static bool fill_added_sets(Loader *loader, Error *err) {
    AddedSet *raw = &loader->tokenizer->raw_added;
    AddedSet *normalized = &loader->tokenizer->normalized_added;
    if (!fill_added_set(loader, raw, false, err)) return false;

    normalized->tokens = raw->tokens + raw->count;
    return fill_added_set(loader, normalized, true, err);
}

static bool read_stream(Loader *loader, Error *err) {
    Tokenizer *tokenizer = loader->tokenizer;
    Outline *outline = &loader->outline;

    return outline_read(outline, &loader->stream, &loader->draft, loader->workspace, err) &&
           read_settings(tokenizer, outline->settings, err) &&
           take_tables(tokenizer, outline, err) && read_vocab(loader, err) &&
           read_merges(loader, err) &&
           bpe_find_base_tokens(&tokenizer->bpe, json_member(outline->settings, "model"),
                                &tokenizer->vocab, err) &&
           read_added_tokens(loader, err) && fill_added_sets(loader, err);
}

static bool read_file(Tokenizer *tokenizer, const char *path, Arena *workspace, Error *err) {
    char *window = arena_try_take(workspace, JSON_STREAM_WINDOW_BYTES, 1);
    char *draft = arena_try_take(workspace, DRAFT_BYTES, 1);
    if (!window || !draft) return fail_as(err, ERROR_NO_ROOM, "no memory is left to read it");

    Loader loader = {tokenizer, workspace, .draft = buffer_over(draft, DRAFT_BYTES)};
    if (!json_stream_open(&loader.stream, path, window, err)) return false;

    bool done = read_stream(&loader, err);
    json_stream_close(&loader.stream);
    return done;
}

bool tokenizer_load(Tokenizer *tokenizer, const char *path, Arena *workspace, Error *err) {
    CHECK(tokenizer->memory.used == 0);

    Tokenizer empty = *tokenizer;
    size_t mark = workspace->used;

    bool done = read_file(tokenizer, path, workspace, err);
    workspace->used = mark;
    if (done) return true;

    tokenizer_close(tokenizer);
    *tokenizer = empty;
    return fail_in(err, "%s", path);
}
