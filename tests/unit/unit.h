/* unit.h: cmocka, and the few helpers that every unit test wants. */
#ifndef SNUG_TESTS_UNIT_H
#define SNUG_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#undef fail /* cmocka's; snug has its own, so include this header first. */

#include "base/arena.h"
#include "base/hash.h"

/* Whether the kernels' instructions are emulated, and so a hundred times slower. */
#ifndef IS_EMULATED
#define IS_EMULATED 0
#endif

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_that(condition, ...)                                                                \
    do {                                                                                           \
        if (condition) break;                                                                      \
        print_error(__VA_ARGS__);                                                                  \
        print_error("\n");                                                                         \
        _fail(__FILE__, __LINE__);                                                                 \
        __builtin_unreachable();                                                                   \
    } while (0)

#define assert_ok(call, err) assert_that(call, "failed: %s", (err).message)

#define assert_contains(text, part)                                                                \
    assert_that(strstr(text, part), "\"%s\" does not contain \"%s\"", text, part)

static inline Arena test_arena(size_t bytes) {
    Arena arena;
    Error err;
    assert_ok(arena_reserve(&arena, bytes, &err), err);
    return arena;
}

/* Seeded, so that a failure repeats. */
static inline uint32_t random_below(uint64_t *seed, uint32_t bound) {
    return (uint32_t)(hash_mix((*seed)++) % bound);
}

/* From -1 to 1. */
static inline float random_float(uint64_t *seed) {
    return (float)random_below(seed, 1U << 24) * 0x1p-23F - 1;
}

#endif
