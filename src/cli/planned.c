#include "cli/planned.h"

#include <stdlib.h>

#define usage_error(err, ...) fail_as(err, ERROR_USAGE, __VA_ARGS__)

static bool check_flags_run(const Options *options, Error *err) {
    const PlanFlags *given = &options->plan;

    if (given->quantization)
        return usage_error(err, "--quantization can be planned, and not run by this version; leave "
                                "it out, or choose an FP8 or FP4 checkpoint");
    if (given->tensor_parallel > 1 || given->pipeline_parallel > 1)
        return usage_error(err,
                           "--%s-parallel-size over 1 can be planned with --on, and not run: this "
                           "version runs on one CPU; leave it out",
                           given->tensor_parallel > 1 ? "tensor" : "pipeline");
    return true;
}

static bool check_flags_agree(const Options *options, Error *err) {
    if (options->model_count > 1 && options->served_model_name)
        return usage_error(err, "--served-model-name names one model; leave it out");
    if (options->plan.on.spec_count > 0 && strcmp(options->device, "auto") != 0)
        return usage_error(err, "--on already names the devices; leave --device out");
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

bool planned_open(Planned *planned, const Options *options, Error *err) {
    const char *name = options->served_model_name;
    bool will_run = options->command->id != COMMAND_PLAN;
    *planned = (Planned){.name = name ? name : options->models[0]};

    if ((will_run && !check_flags_run(options, err)) || !check_flags_agree(options, err) ||
        !open_subjects(planned, options, will_run, err) ||
        !plan_make(&planned->plan, planned->subjects, planned->subject_count, &options->plan,
                   supply_query(""), err))
        return false;

    char *storage = malloc(PLAN_JSON_BYTES);
    CHECK(storage);
    planned->json = buffer_over(storage, PLAN_JSON_BYTES);
    plan_write_json(&planned->plan, name, &planned->json);

    return !planned->json.overflowed ||
           usage_error(err, "a model's name is too long; shorten it, or --served-model-name");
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

void planned_close(Planned *planned) {
    for (uint32_t i = 0; i < planned->subject_count; i++) subject_close(&planned->subjects[i]);
    free(planned->subjects);
    free(planned->json.data);
}
