#include "unit/unit.h"

#include <math.h>

#include "base/json.h"
#include "base/json_writer.h"

TEST(json_as_python_and_javascript_write_it_is_read) {
    const char *text = "\xEF\xBB\xBF{\"big\": 1000000000000000019884624838656, \"nan\": NaN,\r\n"
                       "\"low\": -Infinity, \"exact\": 9223372036854775807,"
                       "\"text\": \"NaN \\\\ud800 \\ud83d \\ud83d\\ude42\\u0000\"}";
    Error err;
    json_t *tree = json_parse(text_of(text), NULL, &err);
    assert_ok(tree, err);

    assert_true(json_real_value(json_member(tree, "big")) == 1e30);
    assert_true(json_real_value(json_member(tree, "low")) == -1e308);
    assert_null(json_member(tree, "nan"));
    assert_int_equal(json_integer_value(json_member(tree, "exact")), INT64_MAX);

    const char expected[] = "NaN \\ud800 \xEF\xBF\xBD \xF0\x9F\x99\x82";
    assert_true(
        text_equals(json_text(json_member(tree, "text")), (Text){expected, sizeof expected}));
    json_decref(tree);
}

TEST(broken_json_is_located) {
    Error err;
    assert_null(json_parse(text_of("{\n\"a\": 1,\n}"), NULL, &err));
    assert_contains(err.message, "line 3");

    assert_null(json_parse(text_of("\xFF\xFE{"), NULL, &err));
    assert_contains(err.message, "UTF-16");
}

TEST(an_arena_of_any_size_either_parses_or_says_it_is_full) {
    Text text = text_of("{\"a\": [1, 2.5, \"three\", {\"b\": null}], \"c\": NaN}");
    Arena memory = test_arena(4096);
    size_t refused = 0;

    for (size_t size = 1; size <= memory.size; size += 7) {
        Arena arena = {.base = memory.base, .size = size};
        Error err;
        const json_t *tree = json_parse(text, &arena, &err);

        if (tree)
            assert_int_equal(json_array_size(json_member(tree, "a")), 4);
        else
            assert_int_equal(err.kind, ERROR_NO_ROOM);
        refused += !tree;
    }

    assert_in_range(refused, 1, memory.size / 7 - 1);
    arena_release(&memory);
}

TEST(the_writer_escapes_and_mends_text) {
    char storage[256];
    Buffer out = buffer_over(storage, sizeof storage);
    JsonWriter json = {.out = &out};

    json_begin_object(&json, NULL);
    json_put_string(&json, "a\"", "\n\x01\\ \xE2' \xC3\xA9 \xF0\x9F");
    json_begin_array(&json, "b");
    json_put_float(&json, NULL, 0.1F);
    json_put_float(&json, NULL, INFINITY);
    json_end_array(&json);
    json_end_object(&json);

    assert_string_equal(out.data,
                        "{\"a\\\"\":\"\\n\\u0001\\\\ \xEF\xBF\xBD' \xC3\xA9 \xEF\xBF\xBD\","
                        "\"b\":[0.100000001,null]}");
}

TEST(a_full_buffer_keeps_what_it_had) {
    char storage[8];
    Buffer out = buffer_over(storage, sizeof storage);

    buffer_add_string(&out, "1234");
    buffer_format(&out, "%d", 5678);
    buffer_add_char(&out, '9');

    assert_true(out.overflowed);
    assert_string_equal(out.data, "1234");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_as_python_and_javascript_write_it_is_read),
        cmocka_unit_test(broken_json_is_located),
        cmocka_unit_test(an_arena_of_any_size_either_parses_or_says_it_is_full),
        cmocka_unit_test(the_writer_escapes_and_mends_text),
        cmocka_unit_test(a_full_buffer_keeps_what_it_had),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
