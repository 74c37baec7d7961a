#include "unit/unit.h"

#include "base/size.h"

TEST(sizes_follow_the_documented_units) {
    static const struct {
        const char *text;
        size_t bytes;
        const char *error; /* NULL when valid. */
    } cases[] = {
        {"6GiB", .bytes = 6 * GIB},
        {"6G", .bytes = 6 * GIB},
        {"6g", .bytes = 6 * GIB},
        {"6GB", .bytes = 6000000000},
        {"1.5 GiB", .bytes = 3 * GIB / 2},
        {"512Mi", .bytes = 512 * MIB},
        {"1234567891B", .bytes = 1234567891},
        {"8", .error = "add a unit"},
        {"0.9", .error = "add a unit"},
        {"6 gigs", .error = "unknown unit"},
        {"1,5GiB", .error = "unknown unit"},
        {"-1GiB", .error = "not a size"},
        {"1.2.3GiB", .error = "not a size"},
        {"17179869184GiB", .error = "too large"}, /* Exactly 2^64. */
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        Error err = {0};
        size_t bytes = 0;
        assert_that(size_parse(cases[i].text, &bytes, &err) == !cases[i].error, "%s",
                    cases[i].text);

        assert_int_equal(bytes, cases[i].bytes);
        if (cases[i].error) assert_contains(err.message, cases[i].error);
    }
}

TEST(counts_read_as_in_vllm) {
    static const struct {
        const char *text;
        uint32_t count; /* 0 when invalid. */
    } cases[] = {
        {"4096", 4096}, {"32k", 32000}, {"32K", 32768}, {"1M", 1048576}, {"25.6k", 25600},
        {"1.5", 0},     {"-1", 0},      {"4x", 0},      {"", 0},         {"99999999999", 0},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        Error err;
        uint32_t count = 0;
        assert_int_equal(count_parse(cases[i].text, &count, &err), cases[i].count > 0);
        assert_int_equal(count, cases[i].count);
    }
}

TEST(an_overflowing_layout_saturates) {
    Arena arena = {0};
    assert_null(arena_take(&arena, (size_t)1 << 40, (size_t)1 << 40));
    assert_null(arena_take(&arena, 1, 1));
    assert_int_equal(arena.used, SIZE_MAX);
}

TEST(a_full_arena_says_so_and_stays_usable) {
    Arena arena = test_arena(4096);

    assert_null(arena_try_take(&arena, SIZE_MAX / 2, 4));
    assert_non_null(arena_try_take(&arena, 1, 4001));
    assert_null(arena_try_take(&arena, 1, arena_room(&arena) + 1));
    assert_non_null(arena_try_take(&arena, 1, arena_room(&arena)));
    arena_release(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_follow_the_documented_units),
        cmocka_unit_test(counts_read_as_in_vllm),
        cmocka_unit_test(an_overflowing_layout_saturates),
        cmocka_unit_test(a_full_arena_says_so_and_stays_usable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
