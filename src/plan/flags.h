/* flags.h: what the user asks of a plan. */
#ifndef SNUG_PLAN_FLAGS_H
#define SNUG_PLAN_FLAGS_H

#include "engine/engine.h"
#include "plan/hardware/machines.h"

#define KV_TOKENS_MAX (1U << 30)
#define SEQS_MAX 65536

#define MODELS_MAX 8

/* What the user gave is a requirement. What is 0 is solved for. */
typedef struct ModelFlags {
    EngineSizes sizes;
    bool cache_is_fp8;
    const char *quantization; /* "int8", "int4" or NULL. */
} ModelFlags;

typedef struct ConfigFile ConfigFile;

typedef struct PlanFlags {
    ModelFlags each;            /* For every model. */
    ModelFlags own[MODELS_MAX]; /* From a config file, for what `each` leaves open. */

    size_t memory;
    float memory_fraction; /* Of a device; it becomes `memory` before a plan is made. */
    uint32_t threads;
    bool serves_tls;
    uint32_t tensor_parallel;
    uint32_t pipeline_parallel;
    Machines on;

    const ConfigFile *config; /* Or NULL. */
} PlanFlags;

struct ConfigFile {
    const char *path;
    bool names_models;
    PlanFlags flags; /* What it gives by itself. */
};

ModelFlags flags_of_model(const PlanFlags *flags, uint32_t model);

static inline uint32_t flags_rank_count(const PlanFlags *flags) {
    return max_u32(flags->tensor_parallel, 1) * max_u32(flags->pipeline_parallel, 1);
}

typedef enum ModelSize {
    SIZE_CONTEXT,
    SIZE_POOL,
    SIZE_SEQS,
    SIZE_BATCHED_TOKENS,
    SIZE_COUNT,
} ModelSize;

/* For any model. */
bool flags_give(const PlanFlags *flags, ModelSize size);

/* Leaves a size to be solved for, in every model. */
void flags_release(PlanFlags *flags, ModelSize size);

typedef struct WordSink {
    void (*take)(void *context, const char *word);
    void *context;
} WordSink;

/* As command-line words that give the same flags again. */
void flags_write(const PlanFlags *flags, WordSink sink);

#endif
