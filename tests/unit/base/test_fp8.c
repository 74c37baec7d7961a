#include "unit/unit.h"

#include "base/fp8.h"

#define LARGEST_CODE 0x7E

TEST(every_code_has_the_value_of_its_fields) {
    for (int code = 0; code <= LARGEST_CODE; code++) {
        int exponent = code >> 3;
        float value = ldexpf((float)((code & 7) + (exponent > 0 ? 8 : 0)),
                             (exponent > 0 ? exponent : 1) - 10);

        assert_true(fp8_to_float((uint8_t)code) == value);
        assert_true(fp8_to_float((uint8_t)(code | 0x80)) == -value);
        assert_int_equal(fp8_from_float(-value), code | 0x80);
    }
}

TEST(rounding_is_to_nearest_with_ties_to_even_and_saturates) {
    for (uint8_t code = 0; code < LARGEST_CODE; code++) {
        float middle = (fp8_to_float(code) + fp8_to_float(code + 1)) / 2;

        assert_int_equal(fp8_from_float(nextafterf(middle, 0)), code);
        assert_int_equal(fp8_from_float(middle), code + code % 2);
        assert_int_equal(fp8_from_float(nextafterf(middle, FP8_MAX)), code + 1);
    }

    assert_int_equal(fp8_from_float(470), LARGEST_CODE);
    assert_int_equal(fp8_from_float(INFINITY), LARGEST_CODE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_code_has_the_value_of_its_fields),
        cmocka_unit_test(rounding_is_to_nearest_with_ties_to_even_and_saturates),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
