#include "unit/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "text/tokenizer.h"

#define VOCAB_SIZE 12

/* A SentencePiece model in small, with a part of each kind. Token 12 is past VOCAB_SIZE. */
static const char file[] =
    "{\"added_tokens\": [{\"id\": 1, \"content\": \"<s>\", \"special\": true},"
    "   {\"id\": 11, \"content\": \"<t>\", \"lstrip\": true, \"normalized\": false},"
    "   {\"id\": 12, \"content\": \"<u>\", \"normalized\": true}],"
    " \"normalizer\": {\"type\": \"NFC\"},"
    " \"pre_tokenizer\": {\"type\": \"Sequence\", \"pretokenizers\": ["
    "   {\"type\": \"Metaspace\", \"replacement\": \"\\u2581\", \"prepend_scheme\": \"first\"},"
    "   {\"type\": \"Split\", \"pattern\": {\"Regex\": \"\\\\p{N}{1,3}|[!?]\"}}]},"
    " \"post_processor\": {\"type\": \"TemplateProcessing\","
    "   \"single\": [{\"SpecialToken\": {\"id\": \"<s>\"}}, {\"Sequence\": {\"id\": \"A\"}}],"
    "   \"special_tokens\": {\"<s>\": {\"ids\": [1]}}},"
    " \"decoder\": {\"type\": \"Sequence\", \"decoders\": ["
    "   {\"type\": \"Replace\", \"pattern\": {\"String\": \"▁\"}, \"content\": \" \"},"
    "   {\"type\": \"ByteFallback\"}, {\"type\": \"Fuse\"},"
    "   {\"type\": \"Strip\", \"content\": \" \", \"start\": 1, \"stop\": 0}]},"
    " \"model\": {\"unk_token\": \"<unk>\", \"byte_fallback\": true, \"fuse_unk\": true,"
    "   \"vocab\": {\"<unk>\": 0, \"<s>\": 1, \"<0xC3>\": 2, \"<0xA9>\": 3, \"▁\": 4, \"a\": 5,"
    "     \"b\": 6, \"ab\": 7, \"▁ab\": 8, \"aa\": 9, \"\\ud83d\\ude42\": 10},"
    "   \"merges\": [[\"a\", \"b\"], \"▁ ab\", [\"a\", \"a\"]]}}";

typedef struct Fixture {
    Arena memory;
    Arena workspace;
    Tokenizer *tokenizer;
    Error err;
} Fixture;

static Fixture fixture_open(void) {
    Arena plan = {0};
    assert_null(tokenizer_layout(&plan, VOCAB_SIZE));

    Fixture fixture = {
        .memory = test_arena(plan.used),
        .workspace = test_arena(tokenizer_load_workspace_bytes(VOCAB_SIZE)),
    };

    /* An arena promises no zeroes. */
    memset(fixture.memory.base, 0xA5, fixture.memory.size);
    fixture.tokenizer = tokenizer_layout(&fixture.memory, VOCAB_SIZE);
    return fixture;
}

static void fixture_close(Fixture *fixture) {
    tokenizer_close(fixture->tokenizer);
    arena_release(&fixture->memory);
    arena_release(&fixture->workspace);
}

static bool load(Fixture *fixture, Text contents) {
    char path[] = "/tmp/snug-tokenizer-XXXXXX";
    int descriptor = mkstemp(path);
    assert_that(descriptor >= 0, "cannot make %s", path);
    assert_int_equal(write(descriptor, contents.data, contents.length), contents.length);
    close(descriptor);

    bool loaded = tokenizer_load(fixture->tokenizer, path, &fixture->workspace, &fixture->err);
    unlink(path);
    return loaded;
}

static bool encode(Fixture *fixture, const char *text, Tokens *tokens) {
    return tokenizer_encode(fixture->tokenizer, text_of(text), true, &fixture->workspace, tokens,
                            &fixture->err);
}

TEST(ids_stay_in_the_workspace_and_nothing_else_does) {
    static const struct {
        const char *text;
        uint32_t count;
        uint32_t ids[8];
    } cases[] = {
        {"", 1, {1}},
        {"ab ab", 3, {1, 8, 8}},
        {"aaa🙂", 5, {1, 4, 9, 5, 10}},
        {"e\xCC\x81", 4, {1, 4, 2, 3}},
        {"<s>abxyz  <t>", 5, {1, 1, 7, 0, 11}},
    };

    Fixture fixture = fixture_open();
    assert_ok(load(&fixture, text_of(file)), fixture.err);
    assert_int_equal(fixture.workspace.used, 0);

    Tokens tokens[COUNT(cases)];
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_ok(encode(&fixture, cases[i].text, &tokens[i]), fixture.err);
        assert_ptr_equal(tokens[i].ids + tokens[i].count,
                         fixture.workspace.base + fixture.workspace.used);
    }

    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_int_equal(tokens[i].count, cases[i].count);
        assert_memory_equal(tokens[i].ids, cases[i].ids, cases[i].count * sizeof(uint32_t));
    }
    fixture_close(&fixture);
}

TEST(tokens_are_looked_up) {
    Fixture fixture = fixture_open();
    const Tokenizer *tokenizer = fixture.tokenizer;
    assert_ok(load(&fixture, text_of(file)), fixture.err);

    assert_true(text_is(tokenizer_bytes(tokenizer, 8), " ab"));
    assert_true(text_is(tokenizer_bytes(tokenizer, 2), "\xC3"));
    assert_true(text_is(tokenizer_bytes(tokenizer, 13), ""));
    assert_true(text_is(tokenizer_bytes(tokenizer, UINT32_MAX), ""));

    assert_true(tokenizer_strips_first_space(tokenizer));
    assert_true(tokenizer_is_special(tokenizer, 1));
    assert_false(tokenizer_is_special(tokenizer, 11));
    assert_false(tokenizer_is_special(tokenizer, UINT32_MAX));

    uint32_t id = 0;
    assert_true(tokenizer_find_added(tokenizer, text_of("<t>"), &id));
    assert_int_equal(id, 11);
    assert_false(tokenizer_find_added(tokenizer, text_of("ab"), &id));
    assert_false(tokenizer_find_added(tokenizer, text_of("<u>"), &id));
    assert_false(tokenizer_find_added(tokenizer, text_of("<v>"), &id));
    fixture_close(&fixture);
}

TEST(text_that_is_not_utf8_is_refused) {
    Fixture fixture = fixture_open();
    assert_ok(load(&fixture, text_of(file)), fixture.err);

    Tokens tokens;
    assert_false(encode(&fixture, "ab\xE2\x96", &tokens));
    assert_int_equal(fixture.err.kind, ERROR_USAGE);
    assert_contains(fixture.err.message, "UTF-8");
    fixture_close(&fixture);
}

TEST(a_path_that_is_no_file_is_named) {
    Fixture fixture = fixture_open();

    assert_false(tokenizer_load(fixture.tokenizer, "/no/such", &fixture.workspace, &fixture.err));
    assert_contains(fixture.err.message, "/no/such: cannot open");

    assert_false(tokenizer_load(fixture.tokenizer, "/", &fixture.workspace, &fixture.err));
    assert_contains(fixture.err.message, "not a regular file");
    fixture_close(&fixture);
}

TEST(a_file_cut_anywhere_is_refused) {
    Fixture fixture = fixture_open();

    for (size_t length = 0; length < strlen(file); length++) {
        assert_false(load(&fixture, (Text){file, length}));
        assert_contains(fixture.err.message, "cut short");
    }
    fixture_close(&fixture);
}

TEST(a_damaged_file_works_or_is_refused) {
    static const char damage[] = "\"\\{}[],:0 9ax\xFF";
    uint64_t seed = 1;
    int loaded = 0;

    for (int round = 0; round < 1000; round++) {
        char damaged[sizeof file];
        memcpy(damaged, file, sizeof file);
        damaged[random_below(&seed, sizeof file - 1)] = damage[random_below(&seed, sizeof damage)];

        Fixture fixture = fixture_open();
        Tokens tokens;

        if (load(&fixture, (Text){damaged, sizeof file - 1}) &&
            encode(&fixture, "<s> ab 1234 é <t>aa?", &tokens)) {
            for (uint32_t i = 0; i < tokens.count; i++) assert_true(tokens.ids[i] < VOCAB_SIZE);
            loaded++;
        } else {
            assert_true(fixture.err.message[0] != '\0');
        }
        fixture_close(&fixture);
    }
    assert_in_range(loaded, 1, 999);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_stay_in_the_workspace_and_nothing_else_does),
        cmocka_unit_test(tokens_are_looked_up),
        cmocka_unit_test(text_that_is_not_utf8_is_refused),
        cmocka_unit_test(a_path_that_is_no_file_is_named),
        cmocka_unit_test(a_file_cut_anywhere_is_refused),
        cmocka_unit_test(a_damaged_file_works_or_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
