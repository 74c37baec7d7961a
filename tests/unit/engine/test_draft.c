#include "unit/unit.h"

#include "engine/draft.h"

TEST(a_draft_continues_the_longest_match_and_then_the_latest) {
    uint32_t tokens[32] = {9,  1,  2,  3,  4, 50, 51, 52, 53, 9, 1, 2, 3, 4,
                           60, 61, 62, 63, 1, 2,  3,  4,  70, 9, 1, 2, 3, 4};

    assert_int_equal(draft_write(&DRAFTER_AT_START, tokens, 28, 3), 3);
    assert_memory_equal(tokens + 28, ((uint32_t[]){60, 61, 62}), 3 * sizeof *tokens);
}

TEST(a_loop_is_drafted_past_the_known_tokens) {
    uint32_t tokens[16] = {1, 2, 1, 2, 1, 2, 1, 2};

    assert_int_equal(draft_write(&DRAFTER_AT_START, tokens, 8, 4), 4);
    assert_memory_equal(tokens + 8, tokens, 4 * sizeof *tokens);
}

TEST(new_text_gets_no_draft) {
    uint32_t tokens[16] = {1, 2, 3, 4, 5, 2, 3, 4};
    assert_int_equal(draft_write(&DRAFTER_AT_START, tokens, 1, 4), 0);
    assert_int_equal(draft_write(&DRAFTER_AT_START, tokens, 8, 4), 0);
}

TEST(drafts_that_are_always_wrong_waste_one_row_in_32) {
    uint32_t tokens[64] = {0};
    Drafter drafter = DRAFTER_AT_START;
    uint32_t wasted = 0;

    for (uint32_t step = 0; step < 3200; step++) {
        uint32_t drafted = draft_write(&drafter, tokens, 32, DRAFT_STEP_ROWS - 1);
        draft_record(&drafter, drafted, 0);
        wasted += drafted;
    }
    assert_in_range(wasted, 100, 104);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_draft_continues_the_longest_match_and_then_the_latest),
        cmocka_unit_test(a_loop_is_drafted_past_the_known_tokens),
        cmocka_unit_test(new_text_gets_no_draft),
        cmocka_unit_test(drafts_that_are_always_wrong_waste_one_row_in_32),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
