#include "cli/loaded.h"

#include "cli/planned.h"

static bool load_and_work(Planned *planned, const Options *options, LoadedWork *work, void *context,
                          Error *err) {
    const Plan *plan = &planned->plan;
    if (plan->models[0].whole.shape->embeds)
        return fail(err, "%s gives embeddings and no text; use snug serve and /v1/embeddings",
                    planned->names[0]);
    if (!plan->fits) return planned_show(planned, options, stderr, err);

    Instance instance;
    if (!planned_load(planned, options, (Progress){.report = log_progress}, &instance, err))
        return false;

    bool done = work(context, &instance, plan, err);
    instance_close(&instance);
    return done;
}

bool loaded_run(const Options *options, LoadedWork *work, void *context, Error *err) {
    Planned planned;
    bool done = planned_open(&planned, options, err) &&
                load_and_work(&planned, options, work, context, err);

    planned_close(&planned);
    return done;
}
