/* The most that this machine's cores and memory can do, to set measured speeds against.
 * Usage: ceiling THREADS. Prints the best of several short runs. */
#include <immintrin.h>
#include <stdio.h>

#include "backend/cpu/kernels.h"
#include "backend/cpu/thread_pool.h"
#include "base/log.h"
#include "base/os.h"

#define RUNS 15
#define ROUNDS 5000000
#define CHAINS 12 /* Independent sums: enough to hide the instruction's latency. */
#define READ_BYTES (1 * GIB)
#define READ_TASKS 64

__attribute__((target("avx2,fma"))) static void multiply_f32(const void *job, uint32_t task,
                                                             uint32_t thread) {
    (void)job, (void)task, (void)thread;
    __m256 sums[CHAINS] = {0};

    for (size_t round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 12
        for (size_t i = 0; i < CHAINS; i++)
            __asm__ volatile("vfmadd231ps %0, %0, %0" : "+x"(sums[i]));
    }
}

__attribute__((target("avx512f,avx512bf16"))) static void
multiply_bf16(const void *job, uint32_t task, uint32_t thread) {
    (void)job, (void)task, (void)thread;
    __m512 sums[CHAINS] = {0};

    for (size_t round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 12
        for (size_t i = 0; i < CHAINS; i++)
            __asm__ volatile("vdpbf16ps %0, %0, %0" : "+x"(sums[i]));
    }
}

__attribute__((target("avx512f,avx512vnni"))) static void
multiply_int8(const void *job, uint32_t task, uint32_t thread) {
    (void)job, (void)task, (void)thread;
    __m512i sums[CHAINS] = {0};

    for (size_t round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 12
        for (size_t i = 0; i < CHAINS; i++) __asm__ volatile("vpdpbusd %0, %0, %0" : "+x"(sums[i]));
    }
}

/* A word from each cache line, in two streams, as one does not keep the memory busy. */
static void read_memory(const void *job, uint32_t task, uint32_t thread) {
    (void)thread;
    size_t half = READ_BYTES / READ_TASKS / 2;
    const volatile uint8_t *bytes = (const uint8_t *)job + 2 * half * task;

    for (size_t at = 0; at < half; at += 64) {
        (void)bytes[at];
        (void)bytes[half + at];
    }
}

static double best_seconds(ThreadPool *pool, TaskFunction *function, const void *job,
                           uint32_t tasks) {
    double best = 1e9;

    for (int run = 0; run < RUNS; run++) {
        double start = os_seconds();
        thread_pool_run(pool, function, job, tasks);

        double seconds = os_seconds() - start;
        if (seconds < best) best = seconds;
    }
    return best;
}

static void measure(ThreadPool *pool, uint32_t threads, const void *memory) {
    double instructions = (double)threads * ROUNDS * CHAINS;

    if (kernels_supported(0) != &kernels_reference)
        printf("AVX2 FMA: %.0f GFLOP/s\n",
               instructions * 16 / best_seconds(pool, multiply_f32, NULL, threads) / 1e9);
    if (kernels_supported(0) == &kernels_avx512)
        printf("AVX-512 BF16: %.0f GFLOP/s\n",
               instructions * 64 / best_seconds(pool, multiply_bf16, NULL, threads) / 1e9);
    if (__builtin_cpu_supports("avx512vnni"))
        printf("AVX-512 VNNI: %.0f GOP/s\n",
               instructions * 128 / best_seconds(pool, multiply_int8, NULL, threads) / 1e9);

    printf("Memory read: %.1f GB/s\n",
           READ_BYTES / best_seconds(pool, read_memory, memory, READ_TASKS) / 1e9);
}

static bool run(const char *threads_text, Error *err) {
    uint32_t threads = 0;
    Arena arena;
    if (!count_parse(threads_text, &threads, err)) return false;
    if (threads == 0 || threads > 1024) return fail(err, "give 1 to 1024 threads");
    if (!arena_reserve(&arena, READ_BYTES + MIB, err)) return false;

    const void *memory = arena_take(&arena, 1, READ_BYTES);
    ThreadPool *pool = thread_pool_layout(&arena, threads);
    bool started = thread_pool_start(pool, err);
    if (started) measure(pool, threads, memory);

    thread_pool_stop(pool);
    arena_release(&arena);
    return started;
}

int main(int argc, char **argv) {
    Error err;
    if (run(argc > 1 ? argv[1] : "2", &err)) return 0;

    log_error("%s", err.message);
    return 1;
}
