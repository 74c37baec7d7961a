/* Fills a tokenizer from a GGUF file, which is streamed through a small window. */
#include "base/buffer.h"
#include "base/dtype.h"
#include "text/tokenizer/fill.h"
#include "text/tokenizer/gguf/entries.h"
#include "text/tokenizer/gguf/gguf.h"
#include "text/tokenizer/gguf/recipe.h"

#define TYPES_AT_ONCE 1024

typedef enum TokenType {
    TOKEN_NORMAL = 1,
    TOKEN_UNKNOWN,
    TOKEN_CONTROL,
    TOKEN_USER_DEFINED,
    TOKEN_UNUSED, /* Pads the vocabulary to the model's size. */
    TOKEN_BYTE,
} TokenType;

static bool is_added(int64_t type) {
    return type == TOKEN_UNKNOWN || type == TOKEN_CONTROL || type == TOKEN_USER_DEFINED;
}

static uint32_t token_count(const Entries *entries) {
    return (uint32_t)entries->found[ENTRY_TOKENS].count;
}

static bool check_counts(const Tokenizer *tokenizer, const Entries *entries, const Recipe *recipe,
                         Error *err) {
    uint64_t count = entries->found[ENTRY_TOKENS].count;
    uint64_t types = entries->found[ENTRY_TOKEN_TYPES].count;

    if (count == 0 || count > tokenizer->id_capacity)
        return fail(err, "it has no tokens, or more than the model; " GGUF_GET_AGAIN);
    if ((types > 0 && types != count) ||
        (recipe->is_sentencepiece && entries->found[ENTRY_SCORES].count != count))
        return fail(err, "its tokens' types or scores are not one for each; " GGUF_GET_AGAIN);
    return true;
}

static size_t count_added(Entries *entries) {
    GgufType stored_as = entries->found[ENTRY_TOKEN_TYPES].type;
    size_t count = 0;

    for (uint64_t left = entries_seek(entries, ENTRY_TOKEN_TYPES); left > 0; left--)
        count += is_added(gguf_read_integer(&entries->reader, stored_as));
    return count;
}

/* The pairs cannot be counted until the tokens are in, so they get what those will leave. */
static bool take_scored_tables(Tokenizer *tokenizer, Entries *entries, Error *err) {
    const GgufEntry *tokens = &entries->found[ENTRY_TOKENS];
    size_t added_count = count_added(entries);

    tokenizer->bpe.merges.result_ranks =
        arena_try_take(&tokenizer->memory, tokens->count, sizeof(uint32_t));
    if (!tokenizer->bpe.merges.result_ranks) return vocab_does_not_fit(err);

    /* A token's text is kept as it is spelled and as it decodes. */
    size_t text_bytes = 2 * (tokens->end - tokens->start - tokens->count * sizeof(uint64_t));
    size_t slot_bytes = SLOTS_PER_ITEM * sizeof(uint32_t);
    size_t others = text_bytes + added_count * sizeof(AddedToken) + KIB +
                    tokenizer->id_capacity * (sizeof(VocabEntry) + slot_bytes);

    size_t pairs = sub_sat(arena_room(&tokenizer->memory), others) / (sizeof(Merge) + slot_bytes);
    return fill_take_tables(tokenizer, added_count, pairs, err);
}

static bool add_token(Tokenizer *tokenizer, Text spelling, uint32_t id, int64_t type, Error *err) {
    if (type == TOKEN_UNUSED || spelling.length == 0) return true;
    if (!vocab_insert(&tokenizer->vocab, spelling, id, err)) return false;

    VocabEntry *entry = &tokenizer->vocab.entries[id];
    entry->added = is_added(type);
    entry->special = entry->added && type != TOKEN_USER_DEFINED;
    entry->in_model = !entry->added;

    return entry->added ||
           decoder_set_bytes(&tokenizer->decoder, &tokenizer->vocab, id, spelling, err);
}

/* The two lists lie far apart, so the window moves between them only now and then. */
static bool read_tokens(Tokenizer *tokenizer, Entries *entries, Error *err) {
    GgufReader *reader = &entries->reader;
    const GgufEntry *typed = &entries->found[ENTRY_TOKEN_TYPES];
    uint64_t next_type = typed->start;
    uint64_t next_token = entries->found[ENTRY_TOKENS].start;

    for (uint32_t first = 0; first < token_count(entries); first += TYPES_AT_ONCE) {
        uint32_t count = min_u32(TYPES_AT_ONCE, token_count(entries) - first);
        int64_t types[TYPES_AT_ONCE];

        reader->position = next_type;
        for (uint32_t i = 0; i < count; i++)
            types[i] = typed->count > 0 ? gguf_read_integer(reader, typed->type) : TOKEN_NORMAL;
        next_type = reader->position;

        reader->position = next_token;
        for (uint32_t i = 0; i < count; i++)
            if (!add_token(tokenizer, gguf_read_string(reader), first + i, types[i], err))
                return false;
        next_token = reader->position;
    }
    return gguf_reader_check(reader, err);
}

static bool read_merges(Tokenizer *tokenizer, Entries *entries, Error *err) {
    uint64_t count = entries_seek(entries, ENTRY_MERGES);

    for (uint64_t i = 0; i < count; i++) {
        Text pair = gguf_read_string(&entries->reader);
        if (!gguf_reader_check(&entries->reader, err)) return false;

        const char *space = memchr(pair.data, ' ', pair.length);
        size_t left_length = space ? (size_t)(space - pair.data) : NOT_A_PAIR;

        char storage[SPELLING_BYTES_MAX + 1];
        Buffer joined = buffer_over(storage, sizeof storage);
        if (space) {
            buffer_add(&joined, (Text){pair.data, left_length});
            buffer_add(&joined, text_after(pair, left_length + 1));
        }

        if (!fill_merge(tokenizer, buffer_text(&joined),
                        joined.overflowed ? NOT_A_PAIR : left_length, err))
            return fail_in(err, "merge %zu", (size_t)i);
    }
    return true;
}

/* The higher the score, the lower the rank. */
static uint32_t rank_of_score(float score) {
    uint32_t bits = float_bits(score + 0.0F); /* The sum makes both zeros one. */
    uint32_t rank = bits >> 31 ? bits : ~bits & INT32_MAX;
    return min_u32(rank, NO_RANK - 1);
}

/* A converter that finds no scores gives every token the same, and then the ids are in order. */
static void read_scores(Tokenizer *tokenizer, Entries *entries) {
    uint32_t *ranks = tokenizer->bpe.merges.result_ranks;
    uint32_t count = (uint32_t)entries_seek(entries, ENTRY_SCORES);
    bool are_all_alike = true;

    for (uint32_t id = 0; id < count; id++) {
        ranks[id] = rank_of_score((float)gguf_read_real(&entries->reader, GGUF_F32));
        are_all_alike &= ranks[id] == ranks[0];
    }
    for (uint32_t id = 0; are_all_alike && id < count; id++) ranks[id] = id;
}

/* SentencePiece joins any two neighbours that together spell a token. */
static bool derive_merges(Tokenizer *tokenizer, Entries *entries, Error *err) {
    const Vocab *vocab = &tokenizer->vocab;
    read_scores(tokenizer, entries);

    for (uint32_t id = 0; id < token_count(entries); id++) {
        Text spelling = vocab_spelling(vocab, id);

        for (size_t cut = 1; vocab->entries[id].in_model && cut < spelling.length; cut++) {
            Merge merge = {
                .left = vocab_find_in_model(vocab, (Text){spelling.data, cut}),
                .right = vocab_find_in_model(vocab, text_after(spelling, cut)),
                .result = id,
            };
            if (merge.left != NO_TOKEN && merge.right != NO_TOKEN &&
                !merges_add(&tokenizer->bpe.merges, merge, err))
                return false;
        }
    }

    uint32_t unknown = entries_id(entries, ENTRY_UNKNOWN);
    tokenizer->bpe.names_unknown = true;
    tokenizer->bpe.unknown_id = unknown != NO_TOKEN ? unknown : vocab_find(vocab, text_of("<unk>"));
    return true;
}

static void read_affix(Affix *affix, Entries *entries, EntryName flag, EntryName token,
                       bool fallback) {
    uint32_t id = entries_id(entries, token);
    if (id != NO_TOKEN && entries_flag(entries, flag, fallback)) *affix = (Affix){{id}, 1};
}

static const Recipe *read_recipe(Entries *entries, Error *err) {
    char storage[128];
    Buffer model = buffer_over(storage, sizeof storage);
    buffer_add(&model, entries_string(entries, ENTRY_MODEL));

    return recipe_find(buffer_text(&model), entries_string(entries, ENTRY_PRE), err);
}

static bool read_entries(Tokenizer *tokenizer, Entries *entries, Arena *workspace, Error *err) {
    const Recipe *recipe = read_recipe(entries, err);
    if (!recipe || !check_counts(tokenizer, entries, recipe, err)) return false;

    const json_t *settings =
        recipe_settings(recipe, entries_flag(entries, ENTRY_ADDS_SPACE, true), workspace, err);
    if (!settings || !fill_settings(tokenizer, settings, err)) return false;

    PostProcessor *processor = &tokenizer->post_processor;
    read_affix(&processor->before, entries, ENTRY_ADDS_BOS, ENTRY_BOS, recipe->adds_bos);
    read_affix(&processor->after, entries, ENTRY_ADDS_EOS, ENTRY_EOS, false);

    bool is_scored = recipe->is_sentencepiece;
    size_t merge_count = entries->found[ENTRY_MERGES].count;

    return (is_scored ? take_scored_tables(tokenizer, entries, err)
                      : fill_take_tables(tokenizer, count_added(entries), merge_count, err)) &&
           read_tokens(tokenizer, entries, err) &&
           bpe_find_base_tokens(&tokenizer->bpe, NULL, &tokenizer->vocab, err) &&
           (is_scored ? derive_merges : read_merges)(tokenizer, entries, err) &&
           fill_added_sets(tokenizer, workspace, err) && gguf_reader_check(&entries->reader, err);
}

bool gguf_tokenizer_read(Tokenizer *tokenizer, const char *path, Arena *workspace, Error *err) {
    Entries entries;
    if (!entries_open(&entries, path, workspace, err)) return false;

    bool done = read_entries(tokenizer, &entries, workspace, err);
    gguf_reader_close(&entries.reader);
    return done;
}
