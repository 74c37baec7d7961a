/* libfuzzer.c: hands libFuzzer's inputs to a target, and bounds the heap and time of each. */
#include <sanitizer/allocator_interface.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>

#include "fuzz/fuzz.h"
#include "fuzz/mutator.h"

/* The most that any parser takes whatever its input: the tree of a config from a head. */
#define HEAP_BYTES_ANYWAY (20 * MIB)
#define HEAP_BYTES_PER_INPUT_BYTE 256

/* libFuzzer's own limit is on the clock, which a busy machine runs down. */
#define CPU_SECONDS_MAX 5

static _Thread_local bool is_counting;
static size_t heap_bytes;
static size_t heap_bytes_max;

static void count_allocation(const volatile void *block, size_t bytes) {
    (void)block;
    if (!is_counting) return;

    heap_bytes += bytes;
    is_counting = heap_bytes <= heap_bytes_max; /* The report allocates too. */
    CHECK(heap_bytes <= heap_bytes_max);
}

static void count_release(const volatile void *block) {
    if (is_counting && __sanitizer_get_ownership(block))
        heap_bytes = sub_sat(heap_bytes, __sanitizer_get_allocated_size(block));
}

static void report_hang(int number) {
    (void)number;
    abort(); /* libFuzzer prints where, and keeps the input. */
}

static void allow_cpu_seconds(time_t seconds) {
    CHECK(setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = seconds}, NULL) == 0);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    for (char **word = *argv; word < *argv + *argc; word++)
        if (strncmp(*word, "-dict=", 6) == 0) mutator_read_words(*word + 6);

    fuzz_start();
    signal(SIGPROF, report_hang);
    CHECK(__sanitizer_install_malloc_and_free_hooks(count_allocation, count_release));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    heap_bytes = 0;
    heap_bytes_max = HEAP_BYTES_ANYWAY + HEAP_BYTES_PER_INPUT_BYTE * size;

    allow_cpu_seconds(CPU_SECONDS_MAX);
    is_counting = true;
    fuzz_one((Text){(const char *)data, size});
    is_counting = false;
    allow_cpu_seconds(0);
    return 0;
}
