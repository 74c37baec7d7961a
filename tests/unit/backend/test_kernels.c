/* Every kernel that this CPU runs, against the portable reference. */
#include "unit/unit.h"

#include <math.h>
#include <stdlib.h>

#include "backend/cpu/kernels.h"
#include "unit/backend/values.h"

#define DEPTH_MAX 134
#define OUTPUT_STRIDE 48
#define COUNT_MAX 70

#define FOR_EACH_LEVEL(kernels)                                                                    \
    for (size_t level = 0; ((kernels) = kernels_supported(level)); level++)

static void assert_near(const Kernels *kernels, float got, float wanted, float tolerance) {
    assert_that(fabsf(got - wanted) <= tolerance, "%s gives %.9g, and the reference %.9g",
                kernels->name, got, wanted);
}

static void check_tile(const Kernels *kernels, DType dtype, Tile tile, uint64_t *seed) {
    static float panels[GROUP_WIDTH * DEPTH_MAX];
    static float wide_input[TILE_ROWS_MAX * DEPTH_MAX];
    static float input[TILE_ROWS_MAX * DEPTH_MAX];
    float got[TILE_ROWS_MAX * OUTPUT_STRIDE];
    float wanted[TILE_ROWS_MAX * OUTPUT_STRIDE];
    const Multiplier *multiplier = &kernels->multipliers[dtype];

    for (size_t i = 0; i < COUNT(panels); i++) store_narrow(dtype, panels, i, random_narrow(seed));
    for (size_t i = 0; i < COUNT(got); i++) got[i] = wanted[i] = random_float(seed);
    for (size_t i = 0; i < COUNT(input); i++) {
        wide_input[i] = random_narrow(seed);
        store_narrow(multiplier->input, input, i, wide_input[i]);
    }

    tile.input_stride = DEPTH_MAX;
    tile.output_stride = OUTPUT_STRIDE;
    tile.panels = tile.prefetch = (const uint8_t *)panels;
    tile.panel_stride = panel_bytes(dtype, DEPTH_MAX);

    tile.input = input;
    tile.output = got;
    multiplier->multiply(&tile);

    tile.input = wide_input;
    tile.output = wanted;
    kernels_reference.multipliers[dtype].multiply(&tile);

    /* The whole buffer, so that a write outside the tile shows too. */
    for (size_t i = 0; i < COUNT(got); i++) assert_near(kernels, got[i], wanted[i], 2e-5F);
}

TEST(tiles_of_every_shape_and_type_multiply_as_the_reference) {
    static const uint32_t depths[] = {2, 6, 32, DEPTH_MAX};
    uint64_t seed = 1;
    const Kernels *kernels;

    FOR_EACH_LEVEL(kernels) {
        for (DType dtype = 0; dtype < DTYPE_OTHER; dtype++)
            for (uint32_t rows = 1; rows <= kernels->multipliers[dtype].rows_max; rows++)
                for (size_t i = 0; i < 2 * COUNT(depths); i++)
                    check_tile(kernels, dtype,
                               (Tile){.rows = rows, .depth = depths[i / 2], .accumulates = i % 2},
                               &seed);
    }
}

static void check_row(const Kernels *kernels, size_t count, uint64_t *seed) {
    const Kernels *reference = &kernels_reference;
    float in[COUNT_MAX];
    float weight[COUNT_MAX];
    float got[COUNT_MAX] = {0};
    float wanted[COUNT_MAX] = {0};

    for (size_t i = 0; i < COUNT_MAX; i++) {
        in[i] = 25 * random_float(seed) - 30;
        weight[i] = random_float(seed);
    }

    kernels->rms_norm(got, in, weight, 1e-2F, count);
    reference->rms_norm(wanted, in, weight, 1e-2F, count);
    for (size_t i = 0; i < COUNT_MAX; i++) assert_near(kernels, got[i], wanted[i], 1e-6F);

    uint16_t narrow[2][COUNT_MAX] = {0};
    kernels->to_bf16(narrow[0], in, count);
    reference->to_bf16(narrow[1], in, count);
    assert_memory_equal(narrow[0], narrow[1], sizeof narrow[0]);

    if (count > 1) in[random_below(seed, (uint32_t)count)] = -INFINITY;
    float largest = reference->max(in, count);
    assert_near(kernels, kernels->max(in, count), largest, 0);

    float sum = reference->exp_sum(wanted, in, largest, 1.5F, count);
    assert_near(kernels, kernels->exp_sum(got, in, largest, 1.5F, count), sum, 1e-6F * sum);
    for (size_t i = 0; i < COUNT_MAX; i++)
        assert_near(kernels, got[i], wanted[i], 1e-6F * wanted[i]);
    if (count % PANEL_WIDTH != 0) return;

    float weights[COUNT_MAX];
    DType dtype = kernels->multipliers[DTYPE_BF16].input;
    assert_near(kernels, kernels->weigh(weights, in, largest, 1.5F, count), sum, 1e-6F * sum);
    kernels->to_bf16(narrow[0], got, count);
    assert_memory_equal(weights, dtype == DTYPE_BF16 ? (void *)narrow[0] : got,
                        count * dtype_bytes(dtype));
}

TEST(rows_of_every_length_go_as_in_the_reference) {
    uint64_t seed = 2;
    const Kernels *kernels;

    FOR_EACH_LEVEL(kernels) {
        for (size_t count = 1; count <= COUNT_MAX; count++) check_row(kernels, count, &seed);
    }
}

TEST(swiglu_holds_for_gates_of_any_size) {
    static const float gates[PANEL_WIDTH] = {0,  1e-20F, 0.3F, -0.3F, 2,    -2,    9,    -9,
                                             40, -40,    90,   -90,   1e4F, -1e4F, 1e6F, -1e6F};
    float up[PANEL_WIDTH];
    for (size_t i = 0; i < PANEL_WIDTH; i++) up[i] = (float)i - 5.5F;

    const Kernels *kernels;
    FOR_EACH_LEVEL(kernels) {
        float got[PANEL_WIDTH];
        kernels->swiglu(got, gates, up);

        for (size_t i = 0; i < PANEL_WIDTH; i++) {
            float wanted = (float)(gates[i] / (1 + exp(-(double)gates[i])) * up[i]);
            assert_near(kernels, got[i], wanted, 1e-6F * fabsf(wanted) + 1e-18F);
        }
    }
}

TEST(the_variable_forces_a_level) {
    Error err;
    const Kernels *kernels;

    FOR_EACH_LEVEL(kernels) {
        setenv(KERNELS_VARIABLE, kernels->name, 1);
        assert_ptr_equal(kernels_choose(&err), kernels);
    }

    setenv(KERNELS_VARIABLE, "quantum", 1);
    assert_null(kernels_choose(&err));
    assert_contains(err.message, "reference");

    unsetenv(KERNELS_VARIABLE);
    assert_ptr_equal(kernels_choose(&err), kernels_supported(0));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiles_of_every_shape_and_type_multiply_as_the_reference),
        cmocka_unit_test(rows_of_every_length_go_as_in_the_reference),
        cmocka_unit_test(swiglu_holds_for_gates_of_any_size),
        cmocka_unit_test(the_variable_forces_a_level),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
