/* Parts: a text, and a tokenizer.json or a GGUF file to encode it with. */
#include "base/utf8.h"
#include "fuzz/fuzz.h"
#include "text/grammar/token_index.h"

#define VOCAB_SIZE 400

void fuzz_start(void) {
}

static bool encode(const Tokenizer *tokenizer, Text text, bool add_special, size_t room,
                   Error *err) {
    static Arena memory;
    fuzz_arena(&memory, 512 * KIB);
    Arena workspace = fuzz_arena(&memory, room);

    Tokens tokens;
    if (!tokenizer_encode(tokenizer, text, add_special, &workspace, &tokens, err)) return false;

    for (uint32_t i = 0; i < tokens.count; i++) {
        fuzz_touch(tokenizer_bytes(tokenizer, tokens.ids[i]));
        (void)tokenizer_is_affix(tokenizer, tokens, i);
    }
    return true;
}

static bool use(const Tokenizer *tokenizer, Text text, Arena *arena, Error *err) {
    for (uint32_t id = 0; id < VOCAB_SIZE; id++)
        CHECK(tokenizer_bytes(tokenizer, id).length <= TOKEN_BYTES_MAX);

    TokenIndex index = token_index_layout(arena, VOCAB_SIZE);
    token_index_build(&index, tokenizer);

    uint32_t id = 0;
    (void)tokenizer_find_added(tokenizer, text, &id);

    /* The first runs out of room, at a point that the text chooses. */
    (void)encode(tokenizer, text, false, min_size(6 * text.length, 64 * KIB), err);
    return encode(tokenizer, text, true, 512 * KIB, err);
}

bool fuzz_one(Text input) {
    static Arena memory;
    Arena arena = fuzz_arena(&memory, 2 * MIB);
    Text text = fuzz_part(&input);
    Path path = fuzz_file("tokenizer.json", input);

    Tokenizer *tokenizer = tokenizer_layout(&arena, VOCAB_SIZE);
    Arena workspace = arena_take_arena(&arena, tokenizer_load_workspace_bytes(VOCAB_SIZE));
    Arena texts = arena_take_arena(&arena, 64 * KIB);
    text.length = min_size(text.length, texts.size);

    Error err = {0};
    bool is_taken = tokenizer_load(tokenizer, path.text, &workspace, &err) &&
                    use(tokenizer, fuzz_copy(text, &texts), &arena, &err);
    tokenizer_close(tokenizer);
    return is_taken || fuzz_refused(&err);
}
