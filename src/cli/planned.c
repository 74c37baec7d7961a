#include "cli/planned.h"

#include <stdlib.h>

#include "model/unused.h"

bool planned_open(Planned *planned, const Options *options, Error *err) {
    *planned = (Planned){
        .name = options->served_model_name ? options->served_model_name : options->model,
        .checkpoint = checkpoint_open_except(options->model, tensor_is_unused, err),
    };
    if (!planned->checkpoint) return false;

    if (!shape_read(planned->checkpoint, &planned->shape, err))
        return fail_in(err, "%s", options->model);

    const char *unservable = planned->shape.quantization.unservable;
    if (unservable && options->command->id != COMMAND_PLAN)
        return fail(err,
                    "%s: %s weights can be planned, and not run; choose the model's BF16, FP8 or "
                    "FP4 checkpoint",
                    options->model, unservable);

    if (!plan_make(&planned->plan, options->model, planned->checkpoint, &planned->shape,
                   options->plan, supply_query(""), err))
        return false;

    char *storage = malloc(PLAN_JSON_BYTES);
    CHECK(storage);
    planned->json = buffer_over(storage, PLAN_JSON_BYTES);
    plan_write_json(&planned->plan, planned->name, &planned->json);

    return !planned->json.overflowed ||
           fail_as(err, ERROR_USAGE, "the model's name is too long; shorten --served-model-name");
}

bool planned_show(const Planned *planned, const Options *options, FILE *table, Error *err) {
    if (options->json) {
        puts(planned->json.data);
        fflush(stdout);
    } else {
        plan_view_print(table, &planned->plan, options->command->name);
    }

    if (!planned->plan.fits) *err = (Error){.kind = ERROR_DOES_NOT_FIT};
    return planned->plan.fits;
}

void planned_close(Planned *planned) {
    if (planned->checkpoint) checkpoint_close(planned->checkpoint);
    free(planned->json.data);
}
