#include <signal.h>

#include "base/os.h"
#include "cli/clustered.h"
#include "cli/commands.h"
#include "cli/ranked.h"
#include "cli/serving.h"
#include "cluster/ranks/launcher.h"
#include "cluster/ranks/supervisor.h"

static bool load_and_serve(Planned *planned, const Options *options, double started, Error *err) {
    Server *server = serving_listen(options, err);
    if (!server) return false;

    Instance instance;
    if (!planned_load(planned, options, serving_progress(server), &instance, err)) {
        server_stop(server);
        return false;
    }

    bool served = serving_run(server, &instance, planned, options, started, err);
    instance_close(&instance);
    return served;
}

static bool show_and_serve(Planned *planned, const Options *options, double started, Error *err) {
    return planned_show(planned, options, stderr, err) &&
           load_and_serve(planned, options, started, err);
}

static bool supervise_ranks(const Options *options, double started, Error *err) {
    JobEnd end = supervisor_run(flags_rank_count(&options->plan), options->words, err);
    if (end != JOB_NEVER_MET) return end == JOB_DONE;

    Error no_ranks = *err;
    Planned planned;
    bool served = planned_open_alone(&planned, options, &no_ranks, err) &&
                  show_and_serve(&planned, options, started, err);

    planned_close(&planned);
    return served;
}

static bool plan_and_serve(const Options *options, double started, Error *err) {
    Planned planned;
    bool is_planned = planned_open(&planned, options, err);
    bool needs_ranks = is_planned && planned.crew && planned.plan.fits;
    bool served = is_planned && !needs_ranks && show_and_serve(&planned, options, started, err);

    planned_close(&planned);
    if (!needs_ranks) return served;

    /* The ranks plan for themselves. */
    supervisor_start_afresh(options->words);
    return supervise_ranks(options, started, err);
}

bool command_serve(const Options *options, Error *err) {
    double started = os_seconds();
    signal(SIGPIPE, SIG_IGN);
    if (options->cluster) return clustered_serve(options, err);
    if (options->head_only || options->cluster_key)
        return usage_error(err, "--head-only and --cluster-key are for a cluster's head; add "
                                "--cluster HOST:PORT, or leave them out");

    if (ranked_is_launched(options)) return ranked_serve(options, err);
    if (launcher_detect().kind == LAUNCHER_ITSELF) return supervise_ranks(options, started, err);
    return plan_and_serve(options, started, err);
}
