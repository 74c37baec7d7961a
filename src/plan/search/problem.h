/* problem.h: what the search works on. It is a value: copy it to try a change. */
#ifndef SNUG_PLAN_SEARCH_PROBLEM_H
#define SNUG_PLAN_SEARCH_PROBLEM_H

#include "plan/flags.h"
#include "plan/search/groups.h"
#include "plan/search/weighing.h"

#define LEAN_SEQS 16
#define ROOMY_SEQS 64

/* The most that is chosen for one model, however much fits. 0 is no limit. */
typedef struct Ceiling {
    uint32_t seqs;
    uint32_t pool_tokens;
} Ceiling;

/* The solver's values for what the flags leave open. Each model takes what it can use of them. */
typedef struct Choice {
    uint32_t context;
    uint32_t pool_tokens;
    uint32_t slotted_seqs; /* For a model with windows or states, where each sequence costs. */
    bool is_roomy;         /* More sequences, in larger steps. */
    Ceiling ceilings[MODELS_MAX];

    uint32_t full_sequences; /* A pool for this many whole contexts; 0 for no such need. */
} Choice;

typedef struct Problem {
    const Subject *subjects;
    uint32_t model_count;
    const uint32_t *order; /* Of the models, largest first. */
    Weighings *weighings;

    Supply supply;
    const Kernels *kernels;
    PlanFlags flags;
    Choice choice;

    /* From problem_arrange. */
    Hardware hardware;
    Groups groups;
    uint32_t thread_count;
    size_t process_bytes;
    size_t kv_block_bytes; /* 0 unless several models share one pool. */
} Problem;

/* Call it first, and after changing any flag but a size. Refuses impossible flags. */
bool problem_arrange(Problem *problem, Error *err);

static inline ModelFlags problem_flags(const Problem *problem, uint32_t model) {
    return flags_of_model(&problem->flags, model);
}

/* What a model's windows and recurrent states hold for one sequence. */
size_t problem_sequence_bytes(const Problem *problem, uint32_t model);

/* The flags' sizes, and the choice's where they give none. */
EngineSizes problem_sizes(const Problem *problem, uint32_t model);

/* All of a model's layers, on the CPU. */
StageSpec problem_whole(const Problem *problem, uint32_t model);

/* Some layers of `whole`, on a device. */
StageSpec stage_on(StageSpec whole, const Device *device, LayerRange layers);

#endif
