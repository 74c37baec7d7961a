#include "cli/planned.h"

#include <stdlib.h>

#include "cli/launch_line.h"
#include "cli/own_ranks.h"
#include "cli/settings.h"
#include "server/catalog.h"

/* Memory can go to another process between each plan and its reservation. */
#define LOAD_ATTEMPTS_MAX 4

static bool check_flags_agree(const Options *options, Error *err) {
    if (options->model_count > 1 && options->served_model_name)
        return usage_error(
            err, "--served-model-name names one model; give each model its own in a --config file");
    if (options->plan.on.spec_count > 0 && strcmp(options->device, "auto") != 0)
        return usage_error(err, "--on already names the devices; leave --device out");
    return true;
}

static bool name_models(Planned *planned, const Options *options, Error *err) {
    for (uint32_t i = 0; i < options->model_count; i++) {
        const char *name = options->own[i].served_model_name;
        planned->names[i] = name ? name : options->models[i];

        if (options->command->id == COMMAND_SERVE &&
            strlen(planned->names[i]) > MODEL_NAME_BYTES_MAX)
            return usage_error(
                err, "a model's name is over %d bytes; pass a shorter --served-model-name",
                MODEL_NAME_BYTES_MAX);

        for (uint32_t other = 0; other < i; other++)
            if (strcmp(planned->names[i], planned->names[other]) == 0)
                return usage_error(
                    err, "two models are called %s; give each a served-model-name of its own",
                    planned->names[i]);
    }
    return true;
}

static bool open_subjects(Planned *planned, const Options *options, bool will_run, Error *err) {
    planned->subjects = malloc(options->model_count * sizeof *planned->subjects);
    CHECK(planned->subjects);

    for (uint32_t i = 0; i < options->model_count; i++) {
        Subject *subject = &planned->subjects[planned->subject_count++];
        if (!subject_open(subject, options->models[i], err)) return false;
        if (will_run && !subject_check_runs(subject, err)) return false;
    }
    return true;
}

Supply planned_supply(Planned *planned) {
    Supply supply = supply_query("");
    local_gpus_query(&planned->gpus);
    supply.local = &planned->gpus;
    supply.crew = planned->crew;
    return supply;
}

/* Devices that were named are requirements. Those that auto found give way to the CPU. */
static bool plan_on_able_devices(Planned *planned, const Options *options, PlanFlags given,
                                 Error *err) {
    Plan *plan = &planned->plan;
    Supply supply = planned_supply(planned);
    bool is_sound = plan_make(plan, planned->subjects, planned->subject_count, &given, supply, err);

    if (!is_sound || planned->gpus.count == 0 || planned->crew) return is_sound;
    if (!plan->fits || placed_dry_run(plan, err)) return true;
    if (strcmp(options->device, "auto") != 0)
        return fail(err, "%s; pass --device cpu", err->message);

    log_warning("%s; planning for the CPU alone", err->message);
    local_gpus_close(&planned->gpus);
    return plan_make(plan, planned->subjects, planned->subject_count, &given, supply, err);
}

bool planned_make(Planned *planned, const Options *options, PlanFlags given, Error *err) {
    if (!plan_on_able_devices(planned, options, given, err)) return false;

    char *storage = planned->json.data ? planned->json.data : malloc(PLAN_JSON_BYTES);
    CHECK(storage);
    planned->json = buffer_over(storage, PLAN_JSON_BYTES);
    plan_write_json(&planned->plan, planned->names, &planned->json);

    return !planned->json.overflowed ||
           usage_error(err, "a model's name is too long; shorten it, or --served-model-name");
}

bool planned_begin(Planned *planned, const Options *options, Error *err) {
    *planned = (Planned){0};
    return check_flags_agree(options, err) && name_models(planned, options, err) &&
           open_subjects(planned, options, options->command->id != COMMAND_PLAN, err);
}

static bool begin_here(Planned *planned, const Options *options, PlanFlags *given, Error *err) {
    *given = options->plan;
    *planned = (Planned){0};

    if (!check_flags_agree(options, err) || !name_models(planned, options, err) ||
        !local_gpus_open(&planned->gpus, given->on.spec_count > 0 ? "cpu" : options->device, err))
        return false;

    Supply supply = planned_supply(planned);
    return launch_line_adapt(given, &supply, err) &&
           open_subjects(planned, options, options->command->id != COMMAND_PLAN, err);
}

/* One process drops --tp, and runs the stages of --pp in turn if it has a device for each. */
static bool plan_alone(Planned *planned, const Options *options, PlanFlags given, Error *err) {
    given.tensor_parallel = 0;
    return planned_make(planned, options, given, err);
}

static bool has_device_for_each_stage(const Planned *planned, PlanFlags given) {
    return given.pipeline_parallel <= planned->gpus.count + planned->gpus.uses_cpu;
}

static bool fall_back(Planned *planned, const Options *options, PlanFlags given,
                      const Error *no_ranks, Error *err) {
    if (!has_device_for_each_stage(planned, given))
        return usage_error(err, "--pipeline-parallel-size needs %u devices or ranks: %s",
                           given.pipeline_parallel, no_ranks->message);

    if (!plan_alone(planned, options, given, err)) return false;

    if (given.tensor_parallel > 1)
        log_info("--tensor-parallel-size is not used: %s", no_ranks->message);
    return true;
}

/* Ranks that do not fit are refused, unless one process does. */
static bool only_one_process_fits(Planned *planned, const Options *options, PlanFlags given) {
    Crew *crew = planned->crew;
    Error ignored;

    planned->crew = NULL;
    bool fits = plan_alone(planned, options, given, &ignored) && planned->plan.fits;
    planned->crew = crew;
    return fits;
}

static bool plan_own_ranks(Planned *planned, const Options *options, PlanFlags given, Error *err) {
    Supply supply = planned_supply(planned);
    planned->crew = own_ranks_crew(options, &supply, err);
    if (!planned->crew || !planned_make(planned, options, given, err)) return false;

    if (planned->plan.fits) return planned->gpus.count == 0 || placed_dry_run(&planned->plan, err);
    if (only_one_process_fits(planned, options, given))
        return fail(err, "%u ranks do not fit here, and one process does", planned->crew->count);
    return planned_make(planned, options, given, err);
}

bool planned_open(Planned *planned, const Options *options, Error *err) {
    PlanFlags given;
    if (!begin_here(planned, options, &given, err)) return false;
    if (flags_rank_count(&given) == 1 || given.on.spec_count > 0)
        return planned_make(planned, options, given, err);

    Error no_ranks;
    if (plan_own_ranks(planned, options, given, &no_ranks)) return true;

    /* Ranks can be had, so it is the flags or the model that are at fault. */
    if (planned->crew && !has_device_for_each_stage(planned, given)) {
        *err = no_ranks;
        return false;
    }

    free(planned->crew);
    planned->crew = NULL;
    return fall_back(planned, options, given, &no_ranks, err);
}

bool planned_open_alone(Planned *planned, const Options *options, const Error *no_ranks,
                        Error *err) {
    PlanFlags given;
    return begin_here(planned, options, &given, err) &&
           fall_back(planned, options, given, no_ranks, err);
}

bool planned_show(const Planned *planned, const Options *options, FILE *table, Error *err) {
    if (options->json) {
        puts(planned->json.data);
        fflush(stdout);
    } else {
        plan_view_print(table, &planned->plan, options);
    }

    if (!planned->plan.fits) *err = (Error){.kind = ERROR_DOES_NOT_FIT};
    return planned->plan.fits;
}

bool planned_load(Planned *planned, const Options *options, Progress progress, Instance *instance,
                  Error *err) {
    InstanceOptions loading = {.progress = progress};
    for (uint32_t i = 0; i < options->model_count; i++)
        loading.models[i] = (LoadOptions){planned->names[i], options->own[i].chat_template};

    for (uint32_t attempt = 1; !instance_open(instance, &planned->plan, &loading, err); attempt++) {
        if (err->kind != ERROR_DOES_NOT_FIT || attempt == LOAD_ATTEMPTS_MAX) return false;

        log_warning("%s; planning again", err->message);
        if (!planned_make(planned, options, planned->plan.flags, err) ||
            !planned_show(planned, options, stderr, err))
            return false;
    }
    return true;
}

void planned_close(Planned *planned) {
    for (uint32_t i = 0; i < planned->subject_count; i++) subject_close(&planned->subjects[i]);
    free(planned->subjects);
    free(planned->crew);
    free(planned->json.data);
    local_gpus_close(&planned->gpus);
}
