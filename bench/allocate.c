/* How long the allocator takes to place a model on 256 simulated machines, at first and after one
 * of them is lost. Each argument is a model; a folder with only a config.json will do. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/os.h"
#include "cluster/allocate/allocate.h"

#define CLUSTERS 15

typedef struct Timings {
    double first[CLUSTERS];
    double again[CLUSTERS];
} Timings;

static double draw_between(uint64_t *seed, double low, double high) {
    return low * pow(high / low, (double)(hash_mix((*seed)++) >> 11) * 0x1p-53);
}

/* From laptops to large cards, on a LAN or farther off. */
static Lender draw_lender(uint64_t *seed) {
    Lender lender = {.kind = hash_mix((*seed)++) % 3, .host_bytes = 16 * GIB};
    lender.thread_count = (uint32_t)draw_between(seed, 2, 128);
    lender.device_bytes = (size_t)draw_between(seed, 4.0 * GIB, 192.0 * GIB);
    lender.bytes_per_second = draw_between(seed, 2e10, 3e12);
    lender.hop_seconds = draw_between(seed, 2e-4, 2e-2);
    return lender;
}

static double time_placing(Allocator *allocator, const Lender *lenders, Allocation *allocation) {
    double start = os_seconds();
    allocator_place(allocator, lenders, LENDERS_MAX, allocation);
    CHECK(allocation->missing_bytes == 0);
    return 1000 * (os_seconds() - start);
}

static Timings time_clusters(Allocator *allocator) {
    static Allocation allocation;
    Lender lenders[LENDERS_MAX];
    Timings timings;

    for (uint64_t seed = 0, cluster = 0; cluster < CLUSTERS; cluster++) {
        for (size_t i = 0; i < COUNT(lenders); i++) lenders[i] = draw_lender(&seed);
        timings.first[cluster] = time_placing(allocator, lenders, &allocation);

        for (uint32_t i = 0; i < allocation.stage_count; i++)
            lenders[allocation.stages[i].lender].held = allocation.stages[i].layers;
        lenders[allocation.stages[allocation.stage_count / 2].lender] = draw_lender(&seed);
        timings.again[cluster] = time_placing(allocator, lenders, &allocation);
    }
    return timings;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void print_spread(const char *label, double *milliseconds) {
    qsort(milliseconds, CLUSTERS, sizeof *milliseconds, compare);
    printf("  %-13s median %5.1f ms, slowest %5.1f ms\n", label, milliseconds[CLUSTERS / 2],
           milliseconds[CLUSTERS - 1]);
}

static bool run(const Subject *subject, Error *err) {
    uint32_t layer_count = subject->shape.layer_count;
    StageSpec whole = {
        .checkpoint = subject->checkpoint,
        .shape = &subject->shape,
        .sizes = {.max_model_len = 8192,
                  .kv_tokens = 32768,
                  .max_num_seqs = 16,
                  .max_num_batched_tokens = 512},
        .thread_count = 16,
        .kernels = &kernels_reference,
    };

    Arena memory = {0};
    allocator_layout(&memory, layer_count);
    if (!arena_reserve(&memory, memory.used, err)) return false;

    Allocator *allocator = allocator_layout(&memory, layer_count);
    bool is_open = allocator_open(allocator, subject, &whole, 0, err);
    if (is_open) {
        Timings timings = time_clusters(allocator);
        printf("%s, %u layers\n", subject->name, layer_count);
        print_spread("at first", timings.first);
        print_spread("after a loss", timings.again);
    }

    allocator_close(allocator);
    arena_release(&memory);
    return is_open;
}

int main(int argc, char **argv) {
    static Subject subject;
    Error err = {.message = "name a model"};
    bool is_sound = argc > 1;

    for (int i = 1; is_sound && i < argc; i++) {
        is_sound = subject_open(&subject, argv[i], &err) && run(&subject, &err);
        subject_close(&subject);
    }

    if (!is_sound) log_error("%s", err.message);
    return !is_sound;
}
