/* Drives real engines, with their schedulers and page pools, through seeded worlds of requests.
 * Usage: test_simulator [FIRST_SEED SEED_COUNT]. Each seed is a world of 500 requests. */
#include "simulator/world.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUESTS_PER_SEED 500
#define SEEDS_IN_A_TEST 100
#define CPU_SECONDS_PER_SEED_MAX 10

/* In a process of its own, so that a crash or a hang is put down to its seed as well. */
static bool passes(uint64_t seed, Tally *tally) {
    pid_t child = fork();
    CHECK(child >= 0);

    if (child == 0) {
        static World world;
        setrlimit(RLIMIT_CPU, &(struct rlimit){CPU_SECONDS_PER_SEED_MAX, CPU_SECONDS_PER_SEED_MAX});
        world_open(&world, seed, tally);
        world_run(&world, REQUESTS_PER_SEED);
        world_close(&world);
        _exit(0);
    }

    int status = 0;
    CHECK(waitpid(child, &status, 0) == child);
    return status == 0;
}

/* A count of 0 means that the run proved nothing of that. */
static bool report(const Tally *tally) {
    const struct {
        uint64_t count;
        const char *what;
    } lines[] = {
        {tally->requests, "requests"},
        {tally->cancelled, "cancelled"},
        {tally->given_up, "given up after their grace period"},
        {tally->steps, "steps"},
        {tally->overlapped_steps, "with another in flight"},
        {tally->borrowing_steps, "with borrowed pages"},
        {tally->pauses, "pauses"},
        {tally->losses, "lost pipelines"},
        {tally->cached_tokens, "tokens from the prefix cache"},
        {tally->accepted_tokens, "tokens from drafts"},
    };

    bool saw_all = true;
    for (size_t i = 0; i < COUNT(lines); i++) {
        printf("%12" PRIu64 " %s\n", lines[i].count, lines[i].what);
        saw_all &= lines[i].count > 0;
    }
    return saw_all;
}

int main(int argc, char **argv) {
    if (argc != 1 && argc != 3) {
        fprintf(stderr, "usage: %s [FIRST_SEED SEED_COUNT]\n", argv[0]);
        return 2;
    }
    uint64_t first = argc == 3 ? strtoull(argv[1], NULL, 10) : 0;
    uint64_t count = argc == 3 ? strtoull(argv[2], NULL, 10) : SEEDS_IN_A_TEST;

    Tally *tally = mmap(NULL, sizeof *tally, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    CHECK(tally != MAP_FAILED);

    for (uint64_t seed = first; seed < first + count; seed++) {
        if (passes(seed, tally)) continue;

        fprintf(stderr, "seed %" PRIu64 " failed; to repeat it: %s %" PRIu64 " 1\n", seed, argv[0],
                seed);
        return 1;
    }
    return report(tally) || count < SEEDS_IN_A_TEST ? 0 : 1;
}
