#include "cluster/ranks/world.h"

#include <math.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/os.h"
#include "cluster/ranks/sum.h"
#include "cluster/ranks/watchdog.h"

/* MPI's own waits spin. Ours do only at first, and then nap for a small part of the time so far. */
#define NAP_SHARE 64

typedef struct Patience {
    double spin_seconds;
    double nap_seconds_max;
} Patience;

/* A group waits twice in each layer, where late wakes would add up. A stage that waits for another
 * soon sleeps, as the two may share a CPU quota. */
static const Patience WITHIN_GROUP = {0.02, 0.0002};
static const Patience BETWEEN_STAGES = {0.002, 0.0002};
static const Patience IDLE = {0.002, 0.005};

#define FINISH_SECONDS_MAX 30

static void pause_since(double start, Patience patience) {
    double waited = os_seconds() - start;
    if (waited < patience.spin_seconds) {
        sched_yield();
        return;
    }

    double seconds = fmin(waited / NAP_SHARE, patience.nap_seconds_max);
    nanosleep(&(struct timespec){.tv_nsec = (long)(seconds * 1e9)}, NULL);
}

void world_wait(World *world, Transfer *transfer) {
    for (double start = os_seconds(); !world->transport->is_done(transfer);)
        pause_since(start, BETWEEN_STAGES);
}

void world_wait_for_group(World *world, Transfer *transfer) {
    for (double start = os_seconds(); !world->transport->is_done(transfer);)
        pause_since(start, WITHIN_GROUP);
}

void world_send(World *world, Text message, uint32_t to, Channel channel) {
    Transfer transfer;
    world->transport->send(&transfer, message.data, message.length, to, channel);
    world_wait(world, &transfer);
}

/* A large message moves only while both ends are awake, so long naps end before it starts. */
Text world_receive(World *world, char *storage, size_t capacity, uint32_t from, Channel channel) {
    for (double start = os_seconds(); !world->transport->has_arrived(from, channel);)
        pause_since(start, IDLE);

    Transfer transfer;
    world->transport->receive(&transfer, storage, capacity, from, channel);
    world_wait(world, &transfer);
    return (Text){storage, transfer.received_bytes};
}

void world_exchange(World *world, const void *own, size_t bytes, void *all) {
    Transfer transfer;
    world->transport->exchange(&transfer, own, bytes, all);

    for (double start = os_seconds(); !world->transport->is_done(&transfer);)
        pause_since(start, IDLE);
}

typedef struct Verdict {
    bool succeeded;
    Error error;
} Verdict;

static bool all_fail_alike(const Verdict *verdicts, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        if (verdicts[i].succeeded ||
            strcmp(verdicts[i].error.message, verdicts->error.message) != 0)
            return false;
    return true;
}

bool world_agree(World *world, bool succeeded, Error *err) {
    Verdict own = {.succeeded = succeeded};
    if (!succeeded) own.error = *err;

    Verdict *verdicts = calloc(world->count, sizeof *verdicts);
    CHECK(verdicts);
    world_exchange(world, &own, sizeof own, verdicts);

    uint32_t failed = 0;
    while (failed < world->count && verdicts[failed].succeeded) failed++;

    if (failed < world->count) {
        *err = verdicts[failed].error;
        if (!all_fail_alike(verdicts, world->count))
            error_prefix(err, "rank %u on %s", failed, world->host_names[failed].text);
    }

    free(verdicts);
    return failed == world->count;
}

static void all_reduce(Collective *group, float *values, size_t count) {
    group_sum((World *)group, values, count);
}

static void gather(Collective *group, const float *own, size_t count, float *all) {
    World *world = (World *)group;

    Transfer transfer;
    world->transport->gather(&transfer, own, count, all);
    world_wait_for_group(world, &transfer);
}

void world_form_groups(World *world, uint32_t size) {
    world->transport->form_groups(size);
    world->group_size = size;
    world->group = (Collective){all_reduce, gather};
}

/* Under a launcher that it does not speak to, MPI starts each process as a world of one. */
static bool check_count(const World *world, Error *err) {
    if (world->count != world->launcher.count)
        return fail_as(err, ERROR_USAGE,
                       "the launcher started %u ranks, and MPI sees %u; use %s, or srun --mpi=pmix",
                       world->launcher.count, world->count, world->transport->launcher);

    return world->count <= CREW_MAX ||
           fail_as(err, ERROR_USAGE, "there are %u ranks; start %d at most", world->count,
                   CREW_MAX);
}

/* MPI's threads inherit the mask, and so leave signals to ours. */
static bool start_mpi(World *world, Error *err) {
    sigset_t signals;
    sigset_t before;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);

    pthread_sigmask(SIG_BLOCK, &signals, &before);
    bool has_threads = world->transport->start(&world->rank, &world->count);
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    return has_threads ||
           fail(err, "this MPI lacks MPI_THREAD_MULTIPLE; build snug with one that has it");
}

bool world_join(World *world, Launcher launcher, void (*stop)(void), Error *err) {
    *world = (World){.launcher = launcher, .transport = transport_load(err)};
    if (!world->transport) return false;

    if (!start_mpi(world, err) || !check_count(world, err)) {
        world->transport->finish();
        return false;
    }

    world->watchdog = watchdog_start(world, stop, err);
    if (!world->watchdog) return false;

    HostName own = host_name_query();
    world_exchange(world, &own, sizeof own, world->host_names);
    world->has_host_names = true;

    if (launcher.supervisor && world->rank == 0) kill(launcher.supervisor, SIGUSR1);
    return true;
}

void world_leave(World *world) {
    char all[CREW_MAX];
    world_exchange(world, "", 1, all);
    watchdog_stop(world->watchdog);

    alarm(FINISH_SECONDS_MAX);
    world->transport->finish();
    alarm(0);
}
