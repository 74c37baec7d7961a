#include "unit/unit.h"

#include "engine/stop_string.h"

/* The longest start of `stop` that `text` ends in. */
static size_t overlap(Text text, Text stop) {
    size_t length = min_size(text.length, stop.length);
    while (length > 0 && !text_starts_with(stop, text_after(text, text.length - length))) length--;
    return length;
}

TEST(it_holds_back_exactly_what_may_still_match) {
    Arena memory = test_arena(4096);
    uint64_t seed = 5;

    for (int round = 0; round < 3000; round++) {
        char letters[48];
        for (size_t i = 0; i < sizeof letters; i++) letters[i] = "aab"[random_below(&seed, 3)];

        Arena arena = memory;
        StopString stop = stop_string_layout(&arena, (Text){letters, 1 + random_below(&seed, 8)});

        bool found = false;
        for (Text text = {letters + 8, 1}; !found && text.length <= 40; text.length++) {
            found = stop_string_push(&stop, text.data[text.length - 1]);
            assert_int_equal(stop.matched, overlap(text, stop.text));
            assert_int_equal(found, stop.matched == stop.text.length);
        }
    }
    arena_release(&memory);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_holds_back_exactly_what_may_still_match)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
