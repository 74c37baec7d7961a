#include "unit/unit.h"

#include <math.h>

#include "cluster/allocate/speed.h"
#include "plan/procfs.h"

static size_t status_bytes(const char *field) {
    size_t bytes = 0;
    if (!procfs_field("/proc/self", "status", field, &bytes)) skip();
    return bytes;
}

TEST(the_probe_stays_in_its_room_and_gives_it_back) {
    SpeedProbe probe = {.kernels = &kernels_reference, .thread_count = 1, .room_bytes = 30 * MIB};
    size_t before = status_bytes("VmRSS:");

    double speed = 0;
    Error err;
    assert_ok(speed_measure(&probe, &speed, &err), err);
    assert_true(isfinite(speed) && speed > 0);

#ifndef SNUG_SANITIZED
    assert_in_range(status_bytes("VmHWM:"), before + probe.room_bytes / 2,
                    before + probe.room_bytes);
    assert_true(status_bytes("VmRSS:") < before + 2 * MIB);
#endif
    (void)before;
}

TEST(too_little_room_is_refused) {
    SpeedProbe probe = {.kernels = &kernels_reference, .thread_count = 2, .room_bytes = MIB};
    double speed;
    Error err;

    assert_false(speed_measure(&probe, &speed, &err));
    assert_int_equal(err.kind, ERROR_DOES_NOT_FIT);
    assert_contains(err.message, "too little to lend");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_probe_stays_in_its_room_and_gives_it_back),
        cmocka_unit_test(too_little_room_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
