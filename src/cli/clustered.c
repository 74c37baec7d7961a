#include "cli/clustered.h"

#include <stdlib.h>

#include "base/os.h"
#include "cli/cluster_options.h"
#include "cli/device_view.h"
#include "cli/serving.h"
#include "cluster/access/zeromq.h"
#include "cluster/elastic/head/head.h"
#include "cluster/elastic/worker/worker.h"
#include "cluster/wire/step.h"
#include "plan/hardware/crew.h"

typedef struct Clustered {
    const Options *options;
    double started;
    Address address;
    ClusterKey key;
    Path key_path; /* Empty unless the key is stored. */

    HostName host_name;
    Planned planned;
    Subject own; /* Opened again for the worker in this process, which reads it on its thread. */
    Server *server;
    Instance front;
    Head *head;
    Worker *worker;
    uint64_t worker_identity;

    Arena json_memory; /* For two plans: one is served while the other is written. */
    uint32_t shown_count;
    bool has_served;
} Clustered;

static bool check_flags(const Options *options, Error *err) {
    if (options->model_count > 1)
        return usage_error(err, "--cluster serves one model; start a head for each");
    if (options->plan.tensor_parallel > 1 || options->plan.pipeline_parallel > 1)
        return usage_error(err, "--cluster splits the layers by itself; leave out "
                                "--tensor-parallel-size and --pipeline-parallel-size");
    return true;
}

static bool read_address(Clustered *cluster, Error *err) {
    Address given;
    return (address_parse(cluster->options->cluster, &given, err) &&
            address_resolve(&given, &cluster->address, err)) ||
           fail_in(err, "--cluster");
}

static bool take_given_key(Clustered *cluster, Error *err) {
    return !cluster_key_given(cluster->options) ||
           cluster_key_take(cluster->options, &cluster->key, err);
}

/* A port that the system picks is another next time, so no worker could come back to it. */
static bool make_own_key(Clustered *cluster, Error *err) {
    if (cluster_key_given(cluster->options)) return true;

    if (cluster->address.port > 0)
        return cluster_key_recall(address_text(&cluster->address).text, &cluster->key,
                                  &cluster->key_path, err);
    cluster->key = cluster_key_fresh();
    return true;
}

static bool make_plan(Clustered *cluster, Error *err) {
    Planned *planned = &cluster->planned;
    Plan *plan = &planned->plan;
    const Options *options = cluster->options;

    if (!planned_open(planned, options, err) || !cluster_check_device(options, &planned->gpus, err))
        return false;

    size_t own_bytes = checkpoint_table_bytes(planned->subjects[0].checkpoint);
    head_plan(plan, cluster->host_name.text,
              2 * PLAN_JSON_BYTES + planned->gpus.idle_driver_bytes +
                  (options->head_only ? 0 : own_bytes));

    /* Whether the model fits is for the head's thread to find. */
    bool has_room = plan->fits;
    plan->fits = false;
    if (has_room) snprintf(plan->reason, sizeof plan->reason, HEAD_WAITS);

    buffer_clear(&planned->json);
    plan_write_json(plan, planned->names, &planned->json);
    if (options->json) planned_show(planned, options, stderr, &(Error){0});
    if (!has_room) return fail_as(err, ERROR_DOES_NOT_FIT, "%s", plan->reason);

    EngineSizes sizes = plan->models[0].whole.sizes;
    log_info("the cluster will serve a context of %s tokens, with a pool of %s and %s sequence%s "
             "at once; the head needs %s before any layer",
             count_text(sizes.max_model_len).text, count_text(sizes.kv_tokens).text,
             count_text(sizes.max_num_seqs).text, sizes.max_num_seqs == 1 ? "" : "s",
             size_text(plan->devices[0].demand.total).text);
    return true;
}

static void show_plan(void *context, const Plan *plan, bool has_resumed) {
    Clustered *cluster = context;
    char *storage =
        (char *)cluster->json_memory.base + cluster->shown_count++ % 2 * PLAN_JSON_BYTES;
    Buffer json = buffer_over(storage, PLAN_JSON_BYTES);

    plan_write_json(plan, cluster->planned.names, &json);
    CHECK(!json.overflowed);
    server_replace_plan(cluster->server, plan, buffer_text(&json));
    if (!has_resumed) return;

    Terminal terminal = terminal_on(stderr);
    device_view_print(&terminal, plan);

    if (cluster->has_served)
        log_info("serving again");
    else
        serving_announce(cluster->server, cluster->started);
    cluster->has_served = true;
}

/* A key that the user gave is never shown. */
static void print_invitation(const Clustered *cluster) {
    Address bound = head_address(cluster->head);
    Address published = address_to_publish(&bound);

    char word[sizeof(AddressText) + 2];
    snprintf(word, sizeof word, address_is_ipv6(&published) ? "'%s'" : "%s",
             address_text(&published).text);

    if (cluster_key_given(cluster->options)) {
        log_info("on each machine that is to lend its memory, put the same key in %s, and run:",
                 CLUSTER_KEY_VARIABLE);
        fprintf(stderr, "  snug join %s\n", word);
        return;
    }

    log_info("on each machine that is to lend its memory, run:");
    fprintf(stderr, "  snug join %s --cluster-key %s\n", word,
            cluster_key_text(&cluster->key).text);
    if (cluster->key_path.text[0])
        log_info("the key is kept in %s, so that they rejoin after a restart",
                 cluster->key_path.text);
}

static void report_own_failure(const Error *reason) {
    log_warning("this machine lends no memory: %s", reason->message);
}

/* The others may hold the model without it, so a failure here is only a warning. */
static void lend_own_memory(Clustered *cluster) {
    const Plan *plan = &cluster->planned.plan;
    WorkerOptions lending = {
        .local_context = head_local_context(cluster->head),
        .identity = cluster->worker_identity,
        .gpus = &cluster->planned.gpus,
        .memory = plan->flags.memory,
        .kept_bytes = plan->devices[0].demand.total,
        .threads = plan->flags.threads,
        .own = &cluster->own,
        .gave_up = report_own_failure,
    };

    Error err;
    if (subject_open(&cluster->own, cluster->options->models[0], &err) &&
        checkpoint_fetch(cluster->own.checkpoint, (Progress){0}, &err))
        cluster->worker = worker_start(&lending, &err);
    if (!cluster->worker) report_own_failure(&err);
}

static bool load_front(Clustered *cluster, Error *err) {
    const Planned *planned = &cluster->planned;
    StageSpec front = head_front(&planned->plan);
    InstanceOptions loading = {
        .models = {{planned->names[0], cluster->options->own[0].chat_template}},
        .progress = serving_progress(cluster->server),
    };

    if (!instance_check_loadable(&planned->plan.models[0], &loading.models[0], err) ||
        !checkpoint_fetch(front.checkpoint, loading.progress, err) ||
        !instance_open_part(&cluster->front, &front, &loading, err))
        return false;

    cluster->front.models[0].biases_max = WIRE_BIASES_MAX;
    return true;
}

static bool open_head(Clustered *cluster, Error *err) {
    HeadOptions options = {
        .plan = &cluster->planned.plan,
        .engine = cluster->front.models[0].engine,
        .address = cluster->address,
        .key = &cluster->key,
        .patience_seconds = cluster->options->cluster_timeout,
        .stall_seconds = cluster->options->cluster_stall_timeout,
        .own_identity = cluster->worker_identity,
        .show = show_plan,
        .context = cluster,
    };
    if (!arena_reserve(&cluster->json_memory, 2 * PLAN_JSON_BYTES, err)) return false;

    cluster->head = head_open(&options, err);
    if (!cluster->head) return false;

    if (!cluster->options->head_only) lend_own_memory(cluster);
    print_invitation(cluster);
    return true;
}

static bool start_head(void *context, Error *err) {
    return head_start(((Clustered *)context)->head, err);
}

static void stop_head(void *context) {
    head_stop(((Clustered *)context)->head);
}

static bool serve(Clustered *cluster, Error *err) {
    cluster->server = serving_listen(cluster->options, err);
    if (!cluster->server) return false;

    if (!load_front(cluster, err)) {
        server_stop(cluster->server);
        return false;
    }

    bool served = open_head(cluster, err);
    if (served)
        served = serving_run_with(cluster->server, &cluster->front, &cluster->planned,
                                  cluster->options, &(Backer){start_head, stop_head, cluster}, err);
    else
        server_stop(cluster->server);

    if (cluster->worker && !worker_stop(cluster->worker))
        _Exit(served ? EXIT_SUCCESS : EXIT_FAILURE);

    if (cluster->head) head_close(cluster->head);
    instance_close(&cluster->front);
    return served;
}

bool clustered_serve(const Options *given, Error *err) {
    Options options = *given;
    if (options.head_only) options.device = "cpu";

    Clustered *cluster = calloc(1, sizeof *cluster);
    CHECK(cluster);
    cluster->options = &options;
    cluster->host_name = host_name_query();
    cluster->started = os_seconds();
    cluster->worker_identity = os_random();

    bool served = check_flags(&options, err) && read_address(cluster, err) &&
                  take_given_key(cluster, err) && make_plan(cluster, err) && zeromq_load(err) &&
                  make_own_key(cluster, err) && serve(cluster, err);

    arena_release(&cluster->json_memory);
    subject_close(&cluster->own);
    planned_close(&cluster->planned);
    free(cluster);
    return served;
}
