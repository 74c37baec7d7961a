/* instance.h: a plan carried out: its memory reserved, and its model loaded into it. */
#ifndef SNUG_PLAN_INSTANCE_H
#define SNUG_PLAN_INSTANCE_H

#include "engine/generation_config.h"
#include "plan/plan.h"

typedef struct InstanceOptions {
    const char *name;          /* For clients. */
    const char *chat_template; /* A file to use in place of the model's, or NULL. */
    Progress progress;
} InstanceOptions;

/* Stays where it was opened. */
typedef struct Instance {
    Arena memory;
    Layout layout;
    GenerationConfig generation;
    ServedModel model;
} Instance;

/* Downloads what is missing, takes and touches all of the plan's memory, and only then reads a
 * weight. The plan is of one model on this machine, and fits. ERROR_DOES_NOT_FIT if the memory has
 * gone since it was made. */
bool instance_open(Instance *instance, const Plan *plan, const InstanceOptions *options,
                   Error *err);

/* Stops the engine too. */
void instance_close(Instance *instance);

#endif
