/* A choice of Use, then parts: a JSON Schema, a reply to hold to it, and a template's source.
 * Where the reply leaves the grammar or ends, tokens are drawn from the masks. */
#include "base/hash.h"
#include "fuzz/vocabulary.h"
#include "text/grammar/masker.h"

#define DRAWN_TOKENS_MAX 24
#define REPLY_TOKENS_MAX 160

typedef enum Use {
    USE_ANSWER,
    USE_STRICT_TOOL,
    USE_LAX_TOOL,
    USE_EITHER,
    USE_FREE,
    USE_COUNT
} Use;

static const Tokenizer *tokenizer;
static Masker *masker;

void fuzz_start(void) {
    static Arena memory;
    Arena arena = fuzz_arena(&memory, 8 * MIB);
    tokenizer = vocabulary_load();
    masker = masker_layout(&arena, VOCABULARY_SIZE, 1);
}

static const Grammar *compile(Use use, const json_t *schema, Text template, Arena *arena,
                              Error *err) {
    GrammarTool tools[] = {{text_of("get"), schema, use != USE_LAX_TOOL}, {.name = text_of("go")}};
    GrammarSpec spec = {
        .answers = use == USE_ANSWER || use == USE_EITHER,
        .schema = schema,
        .tools = tools,
        .tool_count = use == USE_ANSWER ? 0 : COUNT(tools),
        .parallel_calls = true,
        .is_free_until_call = use == USE_FREE,
    };

    if (use != USE_ANSWER) spec.syntax = reply_syntax(reply_format_of_template(template));
    return grammar_compile(&spec, arena, err);
}

/* A mask is never empty, or a request would have nothing to say. */
static uint32_t draw(const uint64_t *mask, uint64_t random) {
    for (uint32_t i = 0; i < VOCABULARY_SIZE; i++) {
        uint32_t token = (uint32_t)((random + i) % VOCABULARY_SIZE);
        if (mask_has(mask, token)) return token;
    }
    check_failed("some token is allowed", __FILE__, __LINE__);
}

static void follow(Matcher *matcher, Text reply, Buffer *said) {
    uint32_t end = VOCABULARY_END;
    EndTokens ends = {.of_model = {&end, 1}};

    /* Masks are costly, so those inside the reply are left out. */
    size_t at = 0;
    for (; at < min_size(reply.length, REPLY_TOKENS_MAX); at++)
        if (!masker_advance(masker, tokenizer, matcher, (uint8_t)reply.data[at])) break;
    buffer_add(said, (Text){reply.data, at});

    for (uint32_t drawn = 0; drawn < DRAWN_TOKENS_MAX; drawn++) {
        const uint64_t *mask = masker_mask(masker, tokenizer, matcher, &ends);
        uint64_t random = hash_mix(reply.length * DRAWN_TOKENS_MAX + drawn);

        uint32_t tried = (uint32_t)(random >> 56);
        if (!mask_has(mask, tried)) CHECK(!masker_advance(masker, tokenizer, matcher, tried));

        uint32_t token = draw(mask, random >> 8);
        if (token == end) return;

        CHECK(masker_advance(masker, tokenizer, matcher, token));
        buffer_add(said, tokenizer_bytes(tokenizer, token));
    }
}

bool fuzz_one(Text input) {
    static Arena memory;
    static Arena matcher_memory;
    Arena arena = fuzz_arena(&memory, 8 * MIB);
    Use use = fuzz_choice(&input, USE_COUNT);
    Text source = fuzz_part(&input);
    Text reply = fuzz_part(&input);

    Error err = {0};
    const json_t *schema = json_parse(source, &arena, &err);
    const Grammar *grammar = schema ? compile(use, schema, input, &arena, &err) : NULL;
    if (!grammar) return fuzz_refused(&err);

    Arena block = fuzz_arena(&matcher_memory, 4 * MIB);
    Matcher *matcher = matcher_layout(&block, grammar);

    char storage[1 * KIB];
    Buffer said = buffer_over(storage, sizeof storage);
    follow(matcher, reply, &said);

    if (use == USE_ANSWER && !said.overflowed && masker_may_end(masker, matcher))
        CHECK(fuzz_is_json(buffer_text(&said)));
    return true;
}
