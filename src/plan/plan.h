/* plan.h: whether and how a model fits, and what to change when it does not. */
#ifndef SNUG_PLAN_PLAN_H
#define SNUG_PLAN_PLAN_H

#include "base/buffer.h"
#include "plan/layout.h"
#include "plan/supply.h"

#define REMEDIES_MAX 6
#define KV_TOKENS_MAX (1U << 30)

/* What the user gave is a requirement. What is 0 is solved for. */
typedef struct PlanFlags {
    size_t memory;
    EngineSizes sizes;
    uint32_t threads;
    bool cache_is_fp8;
} PlanFlags;

typedef struct Remedy {
    char summary[160];
    PlanFlags flags; /* Planned again, and found to fit. */
} Remedy;

typedef struct Plan {
    const char *model; /* As the user named it. */
    PlanFlags flags;
    Supply supply;

    bool estimated; /* From config.json alone, with no tensor headers to check it against. */
    size_t checkpoint_bytes;

    StageSpec stage; /* For a plan that does not fit, the smallest that the flags allow. */
    Demand demand;
    size_t limit_bytes;
    const char *limit_phrase;

    bool fits;
    char reason[512];         /* Why not. */
    uint32_t largest_context; /* With the other flags as given; 0 when there is none. */
    Remedy remedies[REMEDIES_MAX];
    uint32_t remedy_count;
} Plan;

/* False for a faulty checkpoint or flags that contradict each other, not for one that is too big.
 * `checkpoint` and `shape` outlive the plan. */
bool plan_make(Plan *plan, const char *model, Checkpoint *checkpoint, const Shape *shape,
               PlanFlags flags, Supply supply, Error *err);

/* The flags as command-line words. */
typedef struct FlagWords {
    char words[14][32];
    size_t count;
} FlagWords;

FlagWords plan_flag_words(PlanFlags flags);

/* The object that `snug plan --json` prints and /plan serves. */
void plan_write_json(const Plan *plan, const char *name, Buffer *out);

/* Enough for it, with a model name as long as a path in every remedy. */
#define PLAN_JSON_BYTES (256 * KIB)

#endif
