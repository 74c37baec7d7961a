#include "cli/planned.h"

#include <stdlib.h>

#include "cli/launch_line.h"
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

static Supply query_supply(Planned *planned) {
    Supply supply = supply_query("");
    local_gpus_query(&planned->gpus);
    supply.local = &planned->gpus;
    return supply;
}

/* Devices that were named are requirements. Those that auto found give way to the CPU. */
static bool plan_on_able_devices(Planned *planned, const Options *options, PlanFlags given,
                                 Error *err) {
    Plan *plan = &planned->plan;
    Supply supply = query_supply(planned);
    bool is_sound = plan_make(plan, planned->subjects, planned->subject_count, &given, supply, err);

    if (!is_sound || planned->gpus.count == 0) return is_sound;
    if (!plan->fits || placed_dry_run(plan, err)) return true;
    if (strcmp(options->device, "auto") != 0)
        return fail(err, "%s; pass --device cpu", err->message);

    log_warning("%s; planning for the CPU alone", err->message);
    local_gpus_close(&planned->gpus);
    return plan_make(plan, planned->subjects, planned->subject_count, &given, supply, err);
}

static bool make_plan(Planned *planned, const Options *options, PlanFlags given, Error *err) {
    if (!plan_on_able_devices(planned, options, given, err)) return false;

    char *storage = planned->json.data ? planned->json.data : malloc(PLAN_JSON_BYTES);
    CHECK(storage);
    planned->json = buffer_over(storage, PLAN_JSON_BYTES);
    plan_write_json(&planned->plan, planned->names, &planned->json);

    return !planned->json.overflowed ||
           usage_error(err, "a model's name is too long; shorten it, or --served-model-name");
}

bool planned_open(Planned *planned, const Options *options, Error *err) {
    bool will_run = options->command->id != COMMAND_PLAN;
    PlanFlags given = options->plan;
    *planned = (Planned){0};

    if (!check_flags_agree(options, err) || !name_models(planned, options, err) ||
        !local_gpus_open(&planned->gpus, given.on.spec_count > 0 ? "cpu" : options->device, err))
        return false;

    Supply supply = query_supply(planned);
    return launch_line_adapt(&given, &supply, err) &&
           open_subjects(planned, options, will_run, err) &&
           make_plan(planned, options, given, err);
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
        if (!make_plan(planned, options, planned->plan.flags, err) ||
            !planned_show(planned, options, stderr, err))
            return false;
    }
    return true;
}

void planned_close(Planned *planned) {
    for (uint32_t i = 0; i < planned->subject_count; i++) subject_close(&planned->subjects[i]);
    free(planned->subjects);
    free(planned->json.data);
    local_gpus_close(&planned->gpus);
}
