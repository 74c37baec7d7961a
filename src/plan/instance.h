/* instance.h: a plan carried out: its memory reserved, and its models loaded into it. */
#ifndef SNUG_PLAN_INSTANCE_H
#define SNUG_PLAN_INSTANCE_H

#include "plan/load.h"
#include "plan/placed.h"

typedef struct InstanceOptions {
    LoadOptions models[MODELS_MAX];
    Progress progress;
} InstanceOptions;

/* Stays where it was opened. */
typedef struct Instance {
    Arena memory;
    Layout layouts[MODELS_MAX]; /* Of each model's first stage. */
    PlacedStages stages;
    ServedModel models[MODELS_MAX]; /* Their engines are joined: starting one starts them all. */
    uint32_t model_count;
    RequestMemory request_memory; /* Of the model that takes the largest bodies. */
} Instance;

/* Downloads what is missing, takes and touches all of the plan's memory, and only then reads a
 * weight. The plan is for this machine, and fits. ERROR_DOES_NOT_FIT if the memory has gone since
 * it was made. */
bool instance_open(Instance *instance, const Plan *plan, const InstanceOptions *options,
                   Error *err);

/* Likewise for this process's part of a model that spans several: a stage, a front, or both. It
 * downloads nothing. The part is in `layouts[0]`, and without a front `model_count` is 0. */
bool instance_open_part(Instance *instance, const StageSpec *spec, const InstanceOptions *options,
                        Error *err);

/* Its two halves, before and from the first weight. Close the instance whether or not they succeed.
 */
bool instance_reserve_part(Instance *instance, const StageSpec *spec,
                           const InstanceOptions *options, Error *err);
bool instance_load(Instance *instance, Progress progress, Error *err);

/* Whether the model has weights, and the files that the options name exist. */
bool instance_check_loadable(const PlannedModel *model, const LoadOptions *options, Error *err);

/* Stops the engines too. */
void instance_close(Instance *instance);

#endif
