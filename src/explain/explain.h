/* explain.h: why another engine fails to start, and what to run instead. */
#ifndef SNUG_EXPLAIN_EXPLAIN_H
#define SNUG_EXPLAIN_EXPLAIN_H

#include "explain/rules/together.h"
#include "plan/flags.h"

/* What the user adds to the input. Text is NULL where it is not given. */
typedef struct ExplainFlags {
    const Machines *on;
    const char *model;
    const char *version;
} ExplainFlags;

/* The same models under snug, planned on the same hardware. */
typedef struct Equivalent {
    const char *models[MODELS_MAX];
    uint32_t model_count; /* 0 where there is nothing to offer. */
    PlanFlags flags;
    bool fits;
    uint32_t context;     /* The shortest of the models', in a plan that fits. */
    uint32_t stage_count; /* Of the first model. */
    bool spans_machines;
} Equivalent;

typedef enum Sharing {
    SHARING_NONE,     /* No two services are on one GPU. */
    SHARING_WORKS,    /* As they are. */
    SHARING_FIXED,    /* Each has a fix, and they work in the order given. */
    SHARING_TOO_FULL, /* No fractions work. */
    SHARING_UNSIZED,  /* One of them cannot be replayed. */
} Sharing;

typedef struct Explanation {
    Service services[LAUNCHES_MAX];
    size_t count;
    bool are_attempts;

    Group order; /* Of a log's attempts, only the last. */
    Sharing sharing;
    Equivalent equivalent;

    Stock *stocks[LAUNCHES_MAX];
    size_t stock_count;
} Explanation;

/* False for a flag or a value that is wrong, not for a launch that fails or that says too little.
 * `launches` outlive the explanation, which starts zeroed. Close it either way. */
bool explanation_make(Explanation *explanation, const Launches *launches, ExplainFlags flags,
                      Error *err);
void explanation_close(Explanation *explanation);

bool explanation_fails(const Explanation *explanation);

/* The object that `snug explain --json` prints. */
void explanation_write_json(const Explanation *explanation, Buffer *out);

#endif
