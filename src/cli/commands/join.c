#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/os.h"
#include "base/waker.h"
#include "cli/cluster_options.h"
#include "cli/commands.h"
#include "cli/launch_line.h"
#include "cluster/access/zeromq.h"
#include "cluster/elastic/worker/worker.h"

/* Woken by a signal, or by the worker's giving up. */
static Waker ending;
static Error failure;

static void end_on_signal(int number) {
    signal(number, SIG_DFL);
    if (write(ending.write_end, "", 1) < 0) _exit(EXIT_FAILURE);
}

static void end_on_failure(const Error *reason) {
    failure = *reason;
    waker_wake(&ending);
}

static bool lend_until_end(WorkerOptions *lending, Error *err) {
    lending->gave_up = end_on_failure;
    if (!waker_open(&ending, err)) return false;

    Worker *worker = worker_start(lending, err);
    if (!worker) return false;

    signal(SIGINT, end_on_signal);
    signal(SIGTERM, end_on_signal);
    while (poll(&(struct pollfd){.fd = ending.read_end, .events = POLLIN}, 1, -1) < 1) continue;

    bool has_stopped = worker_stop(worker);
    bool has_failed = failure.message[0];
    if (!has_failed) log_info("left the cluster");

    if (!has_stopped) {
        if (has_failed) log_error("%s", failure.message);
        _Exit(has_failed ? EXIT_FAILURE : EXIT_SUCCESS);
    }

    *err = failure;
    return !has_failed;
}

static bool lend_with_own_copy(WorkerOptions *lending, const char *model, Error *err) {
    Subject *own = malloc(sizeof *own);
    CHECK(own);

    bool is_done = subject_open(own, model, err) &&
                   checkpoint_fetch(own->checkpoint, (Progress){.report = log_progress}, err);
    if (is_done) {
        lending->own = own;
        lending->kept_bytes += checkpoint_table_bytes(own->checkpoint);
        is_done = lend_until_end(lending, err);
    }

    subject_close(own);
    free(own);
    return is_done;
}

static bool lend(WorkerOptions *lending, const Options *options, Error *err) {
    PlanFlags given = options->plan;
    Supply supply = supply_query("");
    local_gpus_query(lending->gpus);
    supply.local = lending->gpus;

    if (!cluster_check_device(options, lending->gpus, err) ||
        !launch_line_adapt(&given, &supply, err) || !zeromq_load(err))
        return false;

    lending->memory = given.memory;
    lending->threads = given.threads;
    lending->kept_bytes = lending->gpus->idle_driver_bytes;
    return options->own_model ? lend_with_own_copy(lending, options->own_model, err)
                              : lend_until_end(lending, err);
}

static bool read_head(const char *text, Address *head, Error *err) {
    return address_parse(text, head, err) &&
           (head->port > 0 ||
            usage_error(err, "port 0 is no head's; give the one that it printed"));
}

bool command_join(const Options *options, Error *err) {
    signal(SIGPIPE, SIG_IGN);

    Address head;
    if (options->cluster && !read_head(options->cluster, &head, err)) return false;

    ClusterKey key;
    if (!cluster_key_given(options))
        return usage_error(err, "pass --cluster-key, or set " CLUSTER_KEY_VARIABLE
                                "; snug serve MODEL --cluster HOST:PORT prints the key");
    if (!cluster_key_take(options, &key, err)) return false;

    LocalGpus gpus;
    WorkerOptions lending = {.head = options->cluster ? &head : NULL,
                             .key = &key,
                             .identity = os_random(),
                             .gpus = &gpus};
    bool is_done = local_gpus_open(&gpus, options->device, err) && lend(&lending, options, err);

    local_gpus_close(&gpus);
    return is_done;
}
