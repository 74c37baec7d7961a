/* follow_grammar TOKENIZER VOCAB_SIZE END_TOKEN: answers a line of JSON with a line of JSON.
 *
 * A request has a grammar (schema, answers, tools, parallel, free, template, start), `feed`,
 * lists of tokens to offer in turn, and `walks`, how many replies to draw at random from the masks.
 * With `audit`, each mask is compared with trying every token. */
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "text/grammar/masker.h"

#define TOOLS_MAX 16
#define WALK_TOKENS_MAX 3000

typedef struct Driver {
    Tokenizer *tokenizer;
    uint32_t vocab_size;
    uint32_t end_token;
    Masker *masker;
    Arena workspace;
    Arena block;
    uint32_t *choices;
    bool audits;
    uint64_t random;
} Driver;

static const Grammar *compile(Driver *driver, const json_t *request, Error *err) {
    const json_t *listed = json_member(request, "tools");
    GrammarTool tools[TOOLS_MAX];
    GrammarSpec spec = {
        .answers = !listed || json_is_true(json_member(request, "answers")),
        .schema = json_member(request, "schema"),
        .tools = tools,
        .tool_count = (uint32_t)json_array_size(listed),
        .parallel_calls = json_is_true(json_member(request, "parallel")),
        .is_free_until_call = json_is_true(json_member(request, "free")),
        .start = (ReplyStart)json_integer_value(json_member(request, "start")),
    };
    CHECK(spec.tool_count <= TOOLS_MAX);

    for (uint32_t i = 0; i < spec.tool_count; i++) {
        const json_t *tool = json_array_get(listed, i);
        tools[i] =
            (GrammarTool){json_text(json_member(tool, "name")), json_member(tool, "parameters"),
                          json_is_true(json_member(tool, "strict"))};
    }

    const json_t *source = json_member(request, "template");
    if (source) spec.syntax = reply_syntax(reply_format_of_template(json_text(source)));
    return grammar_compile(&spec, &driver->workspace, err);
}

static Matcher *start(Driver *driver, const Grammar *grammar) {
    driver->block.used = 0;
    return matcher_layout(&driver->block, grammar);
}

/* A matcher is put back by restoring the block that it lies in. */
static void audit(Driver *driver, Matcher *matcher, const uint64_t *mask) {
    Arena *block = &driver->block;
    uint8_t *saved = memcpy(block->base + block->used, block->base, block->used);

    for (uint32_t token = 0; token < driver->vocab_size; token++) {
        bool is_taken = token == driver->end_token
                            ? masker_may_end(driver->masker, matcher)
                            : masker_advance(driver->masker, driver->tokenizer, matcher, token);
        CHECK(is_taken == mask_has(mask, token));
        if (is_taken) memcpy(block->base, saved, block->used);
    }
}

static const uint64_t *next_mask(Driver *driver, Matcher *matcher) {
    EndTokens ends = {.of_model = {&driver->end_token, 1}};
    const uint64_t *mask = masker_mask(driver->masker, driver->tokenizer, matcher, &ends);

    if (driver->audits) audit(driver, matcher, mask);
    return mask;
}

/* Whether the masks let all the tokens through, and then the end. */
static bool feed(Driver *driver, Matcher *matcher, const json_t *tokens) {
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        uint32_t token = (uint32_t)json_integer_value(json_array_get(tokens, i));
        if (!mask_has(next_mask(driver, matcher), token)) return false;
        CHECK(masker_advance(driver->masker, driver->tokenizer, matcher, token));
    }
    return mask_has(next_mask(driver, matcher), driver->end_token);
}

static uint32_t below(Driver *driver, uint32_t count) {
    return (uint32_t)(hash_mix(driver->random++) % count);
}

static uint32_t list_choices(Driver *driver, const uint64_t *mask, const char *holding) {
    uint32_t count = 0;

    for (uint32_t token = 0; token < driver->vocab_size; token++) {
        if (!mask_has(mask, token)) continue;

        Text text = tokenizer_bytes(driver->tokenizer, token);
        bool holds = !holding;
        for (size_t i = 0; !holds && i < text.length; i++)
            holds = text.data[i] != '\0' && strchr(holding, text.data[i]);
        if (holds) driver->choices[count++] = token;
    }
    return count;
}

/* Leans towards escapes, and more and more towards closing, so that replies end. */
static uint32_t choose(Driver *driver, const uint64_t *mask, size_t length) {
    const char *holding = NULL;
    if (below(driver, 100) < 15 + length / 4)
        holding = length > 200 && list_choices(driver, mask, "]}") > 0 ? "]}" : "\",]}";
    if (below(driver, 10) == 0) holding = "\\ud";

    uint32_t count = list_choices(driver, mask, holding);
    if (count == 0) count = list_choices(driver, mask, NULL);

    CHECK(count > 0);
    return driver->choices[below(driver, count)];
}

static json_t *walk(Driver *driver, Matcher *matcher) {
    json_t *tokens = json_array();

    while (json_array_size(tokens) < WALK_TOKENS_MAX) {
        uint32_t token = choose(driver, next_mask(driver, matcher), json_array_size(tokens));
        if (token == driver->end_token) return tokens;

        CHECK(masker_advance(driver->masker, driver->tokenizer, matcher, token));
        json_array_append_new(tokens, json_integer(token));
    }
    json_decref(tokens);
    return json_null();
}

static json_t *answer(Driver *driver, const json_t *request) {
    Error err;
    driver->workspace.used = 0;
    driver->audits = json_is_true(json_member(request, "audit"));

    const Grammar *grammar = compile(driver, request, &err);
    if (!grammar) return json_pack("{ss}", "error", err.message);

    const json_t *feeds = json_member(request, "feed");
    json_t *fed = json_array();
    for (size_t i = 0; i < json_array_size(feeds); i++) {
        bool passes = feed(driver, start(driver, grammar), json_array_get(feeds, i));
        json_array_append_new(fed, json_boolean(passes));
    }

    json_t *walks = json_array();
    for (json_int_t i = 0; i < json_integer_value(json_member(request, "walks")); i++)
        json_array_append_new(walks, walk(driver, start(driver, grammar)));
    return json_pack("{soso}", "fed", fed, "walks", walks);
}

static void lay_out(Driver *driver, Arena *arena) {
    driver->tokenizer = tokenizer_layout(arena, driver->vocab_size);
    driver->masker = masker_layout(arena, driver->vocab_size, 1);
    driver->choices = arena_take(arena, driver->vocab_size, sizeof *driver->choices);
    driver->block = arena_take_arena(arena, 4 * MIB);
    driver->workspace =
        arena_take_arena(arena, tokenizer_load_workspace_bytes(driver->vocab_size) + 8 * MIB);
}

int main(int argc, char **argv) {
    CHECK(argc == 4);
    Driver driver = {.vocab_size = (uint32_t)strtoul(argv[2], NULL, 10),
                     .end_token = (uint32_t)strtoul(argv[3], NULL, 10)};

    Error err;
    Arena memory = {0};
    lay_out(&driver, &memory);
    CHECK(arena_reserve(&memory, memory.used, &err));
    lay_out(&driver, &memory);
    CHECK(tokenizer_load(driver.tokenizer, argv[1], &driver.workspace, &err));

    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        json_t *request = json_parse(text_of(line), NULL, &err);
        CHECK(request);

        json_t *reply = answer(&driver, request);
        json_dumpf(reply, stdout, JSON_COMPACT);
        puts("");
        fflush(stdout);
        json_decref(reply);
        json_decref(request);
    }

    free(line);
    tokenizer_close(driver.tokenizer);
    arena_release(&memory);
    return 0;
}
