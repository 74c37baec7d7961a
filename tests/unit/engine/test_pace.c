#include "unit/unit.h"

#include <math.h>

#include "engine/pace.h"
#include "engine/step.h"

/* A step waits for its weights or for its arithmetic, whichever is slower. */
typedef struct Machine {
    double weights_seconds;
    double row_seconds;
} Machine;

static void run_beside_a_stream(Pace *pace, Machine machine, uint32_t prompt_rows) {
    Step step = {.batch.row_count = 1 + prompt_rows, .prefill_rows = prompt_rows};
    double arithmetic = step.batch.row_count * machine.row_seconds;
    pace_record(pace, &step, fmax(machine.weights_seconds, arithmetic));
}

static uint32_t settled_rows(Machine machine) {
    Pace pace = PACE_AT_START;
    run_beside_a_stream(&pace, machine, 0);

    for (int i = 0; i < 20; i++) run_beside_a_stream(&pace, machine, pace.chunk_rows);
    return pace.chunk_rows;
}

TEST(a_small_model_gets_chunks_of_a_quarter_second) {
    assert_in_range(settled_rows((Machine){0.02, 0.001}), 249, 250);
}

TEST(a_model_whose_every_step_is_longer_still_gets_large_chunks) {
    assert_in_range(settled_rows((Machine){0.4, 0.004}), 199, 200);
}

TEST(a_machine_that_is_slow_at_arithmetic_keeps_the_least) {
    assert_int_equal(settled_rows((Machine){0.4, 0.1}), CHUNK_ROWS_MIN);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_model_gets_chunks_of_a_quarter_second),
        cmocka_unit_test(a_model_whose_every_step_is_longer_still_gets_large_chunks),
        cmocka_unit_test(a_machine_that_is_slow_at_arithmetic_keeps_the_least),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
