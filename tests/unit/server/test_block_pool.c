#include "unit/unit.h"

#include "server/block_pool.h"

#define POOL_BYTES (64 * KIB)
#define BLOCKS 40

TEST(an_empty_pool_gives_all_of_itself_and_no_more) {
    Arena memory = test_arena(1000);
    BlockPool pool = block_pool_over(memory);
    Block block = {0};
    Block other = {0};

    assert_false(block_pool_take(&pool, 1001, &block));
    assert_false(block_pool_take(&pool, SIZE_MAX, &block));
    assert_true(block_pool_take(&pool, 1000, &block));
    assert_false(block_pool_take(&pool, 1, &other));

    block_pool_give(&pool, &block);
    assert_null(block.base);
    assert_true(block_pool_take(&pool, 1000, &other));
    arena_release(&memory);
}

TEST(shrinking_frees_the_tail) {
    Arena memory = test_arena(1024);
    BlockPool pool = block_pool_over(memory);
    Block body = {0};
    Block rest = {0};

    assert_true(block_pool_take(&pool, 1024, &body));
    block_shrink(&body, 10);

    assert_false(block_pool_take(&pool, 1024 - ARENA_ALIGN + 1, &rest));
    assert_true(block_pool_take(&pool, 1024 - ARENA_ALIGN, &rest));
    assert_ptr_equal(rest.base, memory.base + ARENA_ALIGN);
    arena_release(&memory);
}

/* The lowest aligned run of free bytes, found the slow way; POOL_BYTES when there is none. */
static size_t lowest_fit(const uint8_t *owners, size_t bytes) {
    size_t start = 0;

    for (size_t at = 0; at < POOL_BYTES; at++) {
        if (owners[at]) start = round_up(at + 1, ARENA_ALIGN);
        if (at + 1 == start + bytes) return start;
    }
    return POOL_BYTES;
}

/* The pool's own memory records who holds each byte. */
TEST(random_use_agrees_with_a_map_of_every_byte) {
    Arena memory = test_arena(POOL_BYTES);
    BlockPool pool = block_pool_over(memory);
    Block blocks[BLOCKS] = {0};
    uint64_t seed = 1;
    int refusals = 0;

    for (int round = 0; round < 3000; round++) {
        uint32_t index = random_below(&seed, BLOCKS);
        Block *block = &blocks[index];

        if (block->base) {
            for (size_t i = 0; i < block->size; i++) assert_int_equal(block->base[i], index + 1);
            memset(block->base, 0, block->size);
            block_pool_give(&pool, block);
            continue;
        }

        size_t bytes = 1 + random_below(&seed, 8000);
        size_t expected = lowest_fit(memory.base, bytes);
        assert_int_equal(block_pool_take(&pool, bytes, block), expected < POOL_BYTES);

        if (block->base) {
            assert_ptr_equal(block->base, memory.base + expected);
            memset(block->base, (int)index + 1, bytes);
        } else {
            refusals++;
        }
    }
    assert_true(refusals > 100);

    for (size_t i = 0; i < BLOCKS; i++) block_pool_give(&pool, &blocks[i]);
    assert_true(block_pool_take(&pool, POOL_BYTES, &blocks[0]));
    arena_release(&memory);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_pool_gives_all_of_itself_and_no_more),
        cmocka_unit_test(shrinking_frees_the_tail),
        cmocka_unit_test(random_use_agrees_with_a_map_of_every_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
