#include "backend/cpu/thread_pool.h"

#include <sched.h>
#include <stdatomic.h>

#include "base/os.h"

/* A wait spins through the gap between two ops, then offers its core, then sleeps. */
#define SPINS_BEFORE_YIELD 1024
#define SECONDS_BEFORE_SLEEP 0.003

/* A claim is a share of what is left, so the last ones are small and the threads end together. */
#define CLAIMS_IN_A_RANGE 4
#define EVEN_CLAIM_MAX 32

typedef struct Worker {
    /* Unclaimed tasks: the next in the low half and the end in the high half. */
    _Alignas(ARENA_ALIGN) _Atomic uint64_t range;
    ThreadPool *pool;
    pthread_t thread;
} Worker;

struct ThreadPool {
    Worker *workers; /* The first stands for the caller. */
    uint32_t thread_count;
    uint32_t started_count;

    /* Read only after claiming a task, which keeps the job from ending. */
    TaskFunction *function;
    const void *job;

    /* A late thread may apply the last job's. That does no harm. */
    _Atomic uint32_t claim_max;

    _Atomic uint32_t generation;
    _Atomic uint32_t unfinished;
    _Atomic uint32_t sleepers;
    _Atomic bool stopping;
    pthread_mutex_t lock;
    pthread_cond_t wake;
};

ThreadPool *thread_pool_layout(Arena *arena, uint32_t thread_count) {
    ThreadPool *pool = arena_take(arena, 1, sizeof *pool);
    Worker *workers = arena_take(arena, thread_count, sizeof *workers);
    if (arena_is_measuring(arena)) return NULL;

    *pool = (ThreadPool){
        .workers = workers,
        .thread_count = thread_count,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wake = PTHREAD_COND_INITIALIZER,
    };
    for (uint32_t i = 0; i < thread_count; i++) workers[i] = (Worker){.pool = pool};
    return pool;
}

static void relax(uint32_t spins) {
    if (spins >= SPINS_BEFORE_YIELD) {
        sched_yield();
        return;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Half-open. */
typedef struct Claim {
    uint32_t first;
    uint32_t end;
} Claim;

/* The owner takes from the front and thieves from the back, so the owner's reads stay in order. */
static bool claim(Worker *from, bool is_owner, Claim *taken) {
    uint64_t range = atomic_load(&from->range);

    for (;;) {
        uint32_t next = (uint32_t)range;
        uint32_t end = (uint32_t)(range >> 32);
        if (next == end) return false;

        uint32_t most = atomic_load(&from->pool->claim_max);
        uint32_t count = min_u32(most, (uint32_t)divide_up(end - next, CLAIMS_IN_A_RANGE));
        *taken = is_owner ? (Claim){next, next + count} : (Claim){end - count, end};

        uint64_t rest = is_owner ? range + count : range - ((uint64_t)count << 32);
        if (atomic_compare_exchange_weak(&from->range, &range, rest)) return true;
    }
}

static void run_tasks(ThreadPool *pool, uint32_t thread) {
    uint32_t finished = 0;

    for (uint32_t i = 0; i < pool->thread_count; i++) {
        Worker *from = &pool->workers[(thread + i) % pool->thread_count];

        for (Claim taken; claim(from, i == 0, &taken); finished += taken.end - taken.first)
            for (uint32_t task = taken.first; task < taken.end; task++)
                pool->function(pool->job, task, thread);
    }
    if (finished > 0) atomic_fetch_sub(&pool->unfinished, finished);
}

static void sleep_until_job(ThreadPool *pool, uint32_t seen) {
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    while (atomic_load(&pool->generation) == seen) pthread_cond_wait(&pool->wake, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->lock);
}

static uint32_t wait_for_job(ThreadPool *pool, uint32_t seen) {
    double deadline = 0;

    for (uint32_t spins = 0; atomic_load(&pool->generation) == seen; spins++) {
        if (spins == SPINS_BEFORE_YIELD) deadline = os_seconds() + SECONDS_BEFORE_SLEEP;

        if (spins > SPINS_BEFORE_YIELD && os_seconds() > deadline)
            sleep_until_job(pool, seen);
        else
            relax(spins);
    }
    return atomic_load(&pool->generation);
}

static void *worker_main(void *argument) {
    Worker *worker = argument;
    ThreadPool *pool = worker->pool;

    for (uint32_t seen = 0;;) {
        seen = wait_for_job(pool, seen);
        if (atomic_load(&pool->stopping)) return NULL;
        run_tasks(pool, (uint32_t)(worker - pool->workers));
    }
}

static void announce(ThreadPool *pool) {
    atomic_fetch_add(&pool->generation, 1);
    if (atomic_load(&pool->sleepers) == 0) return;

    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

bool thread_pool_start(ThreadPool *pool, Error *err) {
    for (uint32_t i = 1; i < pool->thread_count; i++) {
        Worker *worker = &pool->workers[i];
        if (!os_thread_start(&worker->thread, THREAD_POOL_STACK_BYTES, worker_main, worker, err))
            return false;
        pool->started_count = i;
    }
    return true;
}

void thread_pool_stop(ThreadPool *pool) {
    atomic_store(&pool->stopping, true);
    announce(pool);

    for (uint32_t i = 1; i <= pool->started_count; i++) pthread_join(pool->workers[i].thread, NULL);
    pool->started_count = 0;
}

static void run_job(ThreadPool *pool, TaskFunction *function, const void *job, uint32_t task_count,
                    uint32_t claim_max) {
    if (task_count <= 1 || pool->thread_count == 1) {
        for (uint32_t task = 0; task < task_count; task++) function(job, task, 0);
        return;
    }

    pool->function = function;
    pool->job = job;
    atomic_store_explicit(&pool->claim_max, claim_max, memory_order_relaxed);
    atomic_store_explicit(&pool->unfinished, task_count, memory_order_relaxed);

    for (uint64_t i = 0; i < pool->thread_count; i++) {
        uint64_t first = task_count * i / pool->thread_count;
        uint64_t end = task_count * (i + 1) / pool->thread_count;
        atomic_store_explicit(&pool->workers[i].range, end << 32 | first, memory_order_release);
    }
    announce(pool);

    run_tasks(pool, 0);
    for (uint32_t spins = 0; atomic_load(&pool->unfinished) > 0; spins++) relax(spins);
}

void thread_pool_run(ThreadPool *pool, TaskFunction *function, const void *job,
                     uint32_t task_count) {
    run_job(pool, function, job, task_count, 1);
}

void thread_pool_run_even(ThreadPool *pool, TaskFunction *function, const void *job,
                          uint32_t task_count) {
    run_job(pool, function, job, task_count, EVEN_CLAIM_MAX);
}
