#include "unit/unit.h"

#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#include "backend/cpu/thread_pool.h"

#define THREADS 5
#define TASKS_MAX 1000

static uint32_t runs[TASKS_MAX];
static _Atomic uint32_t finished;

static ThreadPool *start_pool(Arena *arena) {
    ThreadPool *pool = thread_pool_layout(arena, THREADS);
    Error err;
    assert_ok(thread_pool_start(pool, &err), err);
    return pool;
}

static void count_run(const void *job, uint32_t task, uint32_t thread) {
    CHECK(thread < THREADS);
    runs[task] += *(const uint32_t *)job;
}

TEST(every_task_runs_once_with_its_own_job) {
    Arena arena = test_arena(4096);
    ThreadPool *pool = start_pool(&arena);
    uint64_t seed = 3;

    for (uint32_t job = 1; job <= 5000; job++) {
        uint32_t count = random_below(&seed, job % 10 < 2 ? TASKS_MAX : 64);
        memset(runs, 0, sizeof runs);
        if (job % 1000 == 0) usleep(20000); /* Long enough for the workers to fall asleep. */

        (job % 2 ? thread_pool_run : thread_pool_run_even)(pool, count_run, &job, count);
        for (uint32_t task = 0; task < TASKS_MAX; task++)
            assert_int_equal(runs[task], task < count ? job : 0);
    }

    thread_pool_stop(pool);
    arena_release(&arena);
}

/* Stands for a thread that has lost its core: it goes on only when all the rest is done. */
static void stall_on_first(const void *job, uint32_t task, uint32_t thread) {
    (void)job;
    (void)thread;
    while (task == 0 && atomic_load(&finished) < TASKS_MAX - 1) sched_yield();
    atomic_fetch_add(&finished, 1);
}

TEST(the_others_take_over_from_a_stalled_thread) {
    Arena arena = test_arena(4096);
    ThreadPool *pool = start_pool(&arena);

    thread_pool_run(pool, stall_on_first, NULL, TASKS_MAX);
    assert_int_equal(atomic_load(&finished), TASKS_MAX);

    thread_pool_stop(pool);
    arena_release(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_task_runs_once_with_its_own_job),
        cmocka_unit_test(the_others_take_over_from_a_stalled_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
