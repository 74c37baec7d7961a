#include "base/gguf_reader.h"
#include "text/tokenizer/fill.h"
#include "text/tokenizer/gguf/gguf.h"
#include "text/tokenizer/outline.h"

/* Holds the settings, one added token or one merge. Real settings take a few KiB. */
#define DRAFT_BYTES (64 * KIB)

/* The settings as a tree, and one added token as a tree and then normalized. */
#define TREE_BYTES (896 * KIB)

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

        if (!fill_merge(loader->tokenizer, joined, left_length, err))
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

static bool read_stream(Loader *loader, Error *err) {
    Tokenizer *tokenizer = loader->tokenizer;
    Outline *outline = &loader->outline;

    return outline_read(outline, &loader->stream, &loader->draft, loader->workspace, err) &&
           fill_settings(tokenizer, outline->settings, err) &&
           fill_take_tables(tokenizer, outline->added_tokens.count, outline->merges.count, err) &&
           read_vocab(loader, err) && read_merges(loader, err) &&
           bpe_find_base_tokens(&tokenizer->bpe, json_member(outline->settings, "model"),
                                &tokenizer->vocab, err) &&
           read_added_tokens(loader, err) && fill_added_sets(tokenizer, loader->workspace, err);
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

    bool done =
        (file_is_gguf(path) ? gguf_tokenizer_read : read_file)(tokenizer, path, workspace, err);
    workspace->used = mark;
    if (done) return true;

    tokenizer_close(tokenizer);
    *tokenizer = empty;
    return fail_in(err, "%s", path);
}
