/* Every rank takes the same way through this file, as each step that can fail is agreed on. */
#include "cli/ranked.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/launch_line.h"
#include "cli/serving.h"
#include "cli/settings.h"
#include "cluster/ranks/muster.h"
#include "cluster/ranks/relay.h"
#include "cluster/ranks/watchdog.h"
#include "cluster/wire/step.h"

typedef struct Rank {
    const Options *options;
    double started;
    World world;
    Planned planned;
    Instance instance;
} Rank;

bool ranked_echoes_another(void) {
    Launcher launcher = launcher_detect();
    return launcher.rank > 0 || launcher.supervisor;
}

bool ranked_is_launched(const Options *options) {
    Launcher launcher = launcher_detect();

    /* srun's lone task may start ranks of its own, but mpirun does not run under itself. */
    if (flags_rank_count(&options->plan) > 1)
        return launcher.count > 1 || launcher.kind == LAUNCHER_MPIRUN;

    if (launcher.count > 1 && launcher.rank == 0)
        log_info("each of the %u processes serves a copy of its own; to split the model between "
                 "them, pass --tp or --pp",
                 launcher.count);
    return false;
}

static bool check_job(const Rank *rank, Error *err) {
    const PlanFlags *given = &rank->options->plan;
    uint32_t count = rank->world.count;

    if (flags_rank_count(given) != count)
        return usage_error(err,
                           "the launcher started %u rank%s, and --tp %u times --pp %u is %u; start "
                           "that many, or pass sizes whose product is %u",
                           count, count == 1 ? "" : "s", max_u32(given->tensor_parallel, 1),
                           max_u32(given->pipeline_parallel, 1), flags_rank_count(given), count);

    return rank->options->model_count == 1 ||
           usage_error(err, "ranks serve one model; start a job for each");
}

static bool make_plan(Rank *rank, Error *err) {
    World *world = &rank->world;
    Planned *planned = &rank->planned;
    const Options *options = rank->options;

    if (!world_agree(world, check_job(rank, err) && planned_begin(planned, options, err), err) ||
        !muster_gpus(world, options->device, &planned->gpus, err))
        return false;

    /* A fraction is of the smallest machine. */
    PlanFlags given = options->plan;
    Supply supply = planned_supply(planned);
    if (!world_agree(world, launch_line_adapt(&given, &supply, err), err)) return false;
    given.memory = muster_least(world, given.memory);

    planned->crew = malloc(sizeof *planned->crew);
    CHECK(planned->crew);
    muster_crew(world, &supply, planned->crew);

    return world_agree(world, planned_make(planned, options, given, err), err) &&
           muster_plans(world, &planned->plan, err);
}

static bool show_plan(const Rank *rank, Error *err) {
    if (rank->world.rank == 0) return planned_show(&rank->planned, rank->options, stderr, err);

    *err = (Error){.kind = ERROR_DOES_NOT_FIT};
    return rank->planned.plan.fits;
}

static StageSpec own_stage(Rank *rank) {
    const Plan *plan = &rank->planned.plan;

    /* A rank's card comes before its host. */
    uint32_t device = 0;
    while (plan->devices[device].device.process != rank->world.rank) device++;

    StageSpec spec = plan_stage(plan, 0, device);
    if (spec.share_count > 1) spec.collective = &rank->world.group;
    return spec;
}

/* The first rank on each machine downloads before the others look, so that it shows progress. */
static bool fetch(Rank *rank, Checkpoint *checkpoint, Progress progress, Error *err) {
    World *world = &rank->world;
    const RankSupply *supplies = rank->planned.crew->supplies;

    uint32_t first = 0;
    while (supplies[first].machine_id != supplies[world->rank].machine_id) first++;
    bool is_first = first == world->rank;

    return world_agree(world, !is_first || checkpoint_fetch(checkpoint, progress, err), err) &&
           world_agree(world, is_first || checkpoint_fetch(checkpoint, progress, err), err);
}

/* No weight is read until every rank has its memory. The instance is to be closed either way. */
static bool load(Rank *rank, Progress progress, Error *err) {
    World *world = &rank->world;
    StageSpec spec = own_stage(rank);
    const char *template = world->rank == 0 ? rank->options->own[0].chat_template : NULL;
    InstanceOptions loading = {.models = {{rank->planned.names[0], template}}};

    bool is_loadable = instance_check_loadable(rank->planned.plan.models, loading.models, err);

    return world_agree(world, is_loadable, err) && fetch(rank, spec.checkpoint, progress, err) &&
           muster_checkpoints(world, spec.checkpoint, err) &&
           world_agree(world, instance_reserve_part(&rank->instance, &spec, &loading, err), err) &&
           world_agree(world, instance_load(&rank->instance, progress, err), err);
}

static Relay *connect_stage(Rank *rank) {
    Layout *layout = &rank->instance.layouts[0];
    relay_connect(layout->link, &rank->world, &layout->stage.link);
    return layout->link;
}

/* Open MPI does so by itself, for one or two ranks. */
static void warn_of_binding(const Rank *rank) {
    bool was_bound = getenv("OMPI_MCA_orte_bound_at_launch") != NULL;
    bool is_on_cpu = rank->planned.gpus.count == 0;

    if (was_bound && is_on_cpu && !rank->options->plan.threads && os_cpus_allowed() <= 2 &&
        sysconf(_SC_NPROCESSORS_ONLN) > 2L * rank->world.count)
        log_warning("mpirun has bound each rank to one core; pass it --bind-to none");
}

static bool lead(Rank *rank, Error *err) {
    warn_of_binding(rank);

    Server *server = serving_listen(rank->options, err);
    if (!world_agree(&rank->world, server != NULL, err)) return false;

    if (!load(rank, serving_progress(server), err)) {
        server_stop(server);
        return false;
    }

    Relay *relay = connect_stage(rank);
    ServedModel *model = &rank->instance.models[0];
    model->biases_max = WIRE_BIASES_MAX;
    engine_set_pipeline(model->engine, relay_pipeline(relay),
                        rank->planned.plan.models[0].stage_count);

    bool served =
        serving_run(server, &rank->instance, &rank->planned, rank->options, rank->started, err);
    relay_stop(relay);
    return served;
}

static bool follow(Rank *rank, Error *err) {
    if (!world_agree(&rank->world, true, err) || !load(rank, (Progress){0}, err)) return false;

    watchdog_pass_signals_on();
    relay_follow(connect_stage(rank));
    return true;
}

static bool take_part(Rank *rank, Error *err) {
    World *world = &rank->world;
    if (!muster_builds(world, err) || !make_plan(rank, err) || !show_plan(rank, err)) return false;

    log_set_quiet(world->rank > 0);
    world_form_groups(world, rank->planned.plan.models[0].whole.share_count);
    return world->rank == 0 ? lead(rank, err) : follow(rank, err);
}

bool ranked_serve(const Options *options, Error *err) {
    static Rank rank;
    rank.options = options;
    rank.started = os_seconds();
    log_set_quiet(ranked_echoes_another());

    if (!world_join(&rank.world, launcher_detect(), serving_ask_to_stop, err)) return false;
    bool served = take_part(&rank, err);

    /* A launcher may end the first rank as soon as another has failed. */
    if (!served && rank.world.rank == 0 && err->message[0]) log_error("%s", err->message);
    err->message[0] = '\0';

    instance_close(&rank.instance);
    planned_close(&rank.planned);
    world_leave(&rank.world);
    return served;
}
