/* flags.h: what the user asks of a plan. */
#ifndef SNUG_PLAN_FLAGS_H
#define SNUG_PLAN_FLAGS_H

#include "engine/engine.h"
#include "plan/hardware/machines.h"

#define KV_TOKENS_MAX (1U << 30)
#define SEQS_MAX 65536

/* What the user gave is a requirement. What is 0 is solved for. */
typedef struct PlanFlags {
    size_t memory;
    EngineSizes sizes; /* Of each model. */
    uint32_t threads;
    bool cache_is_fp8;
    const char *quantization; /* "int8", "int4" or NULL. */

    uint32_t tensor_parallel;
    uint32_t pipeline_parallel;
    Machines on;
} PlanFlags;

typedef struct WordSink {
    void (*take)(void *context, const char *word);
    void *context;
} WordSink;

/* As command-line words that give the same flags again. */
void flags_write(const PlanFlags *flags, WordSink sink);

#endif
