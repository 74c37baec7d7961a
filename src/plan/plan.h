/* plan.h: whether and how models fit, and what to change when they do not.
 * A machine without GPUs is the case of one device, and so of one stage a model. */
#ifndef SNUG_PLAN_PLAN_H
#define SNUG_PLAN_PLAN_H

#include "plan/demand.h"
#include "plan/flags.h"
#include "plan/subject.h"

#define REMEDIES_MAX 8
#define CONVERSIONS_MAX 4

typedef struct PlannedModel {
    const Subject *subject;
    size_t checkpoint_bytes;

    /* All of its layers, on the CPU; see plan_stage. For a plan that does not fit, the sizes are
     * the smallest that the flags allow. */
    StageSpec whole;
    uint32_t stage_count;

    uint32_t largest_context;   /* With the other flags as given; 0 when there is none. */
    uint32_t largest_sequences; /* How many of that length fit at once. */
    double decode_ceiling;      /* Tokens a second in one stream; 0 when a bandwidth is unknown. */

    /* What is held in another type than the one stored or asked for. They end at a NULL. */
    const char *conversions[CONVERSIONS_MAX + 1];
} PlannedModel;

typedef struct PlannedDevice {
    Device device;
    Demand demand;
    uint32_t rank;                 /* In its tensor-parallel group. */
    LayerRange layers[MODELS_MAX]; /* Empty for a model that has no stage here. */

    /* In an elastic cluster. */
    const char *address; /* NULL for the head's machine. */
    size_t link_bytes;   /* Of its runtime. */
} PlannedDevice;

typedef struct Remedy {
    char summary[160];
    PlanFlags flags; /* Planned again, and found to fit. */
} Remedy;

typedef struct Plan {
    PlanFlags flags;
    bool estimated; /* A model has no tensor headers, or is of an unknown family. */

    PlannedModel models[MODELS_MAX];
    uint32_t model_count;
    PlannedDevice devices[DEVICES_MAX];
    uint32_t device_count;

    bool fits;
    char reason[512]; /* Why not. */
    Remedy remedies[REMEDIES_MAX];
    uint32_t remedy_count;

    bool is_elastic;
    size_t missing_bytes; /* That one more machine of such a cluster would need. */
} Plan;

static inline bool range_is_empty(LayerRange range) {
    return range.first == range.end;
}

/* False for a faulty checkpoint or flags that contradict each other, not for models that are too
 * big. `subjects` outlive the plan. */
bool plan_make(Plan *plan, const Subject *subjects, uint32_t subject_count, const PlanFlags *flags,
               Supply supply, Error *err);

/* What a device lays out of a model that has layers on it. */
StageSpec plan_stage(const Plan *plan, uint32_t model, uint32_t device);

/* The models' names and then the remedy's flags: the words that follow `snug plan`. */
void plan_write_remedy(const Plan *plan, const Remedy *remedy, WordSink sink);

/* The object that `snug plan --json` prints and /plan serves. `names` are those that clients
 * use, or NULL. */
void plan_write_json(const Plan *plan, const char *const *names, Buffer *out);

/* Enough for it, with long names on every device. */
#define PLAN_JSON_BYTES (1 * MIB)

#endif
