/* problem.h: what the search works on. It is a value: copy it to try a change. */
#ifndef SNUG_PLAN_SEARCH_PROBLEM_H
#define SNUG_PLAN_SEARCH_PROBLEM_H

#include "plan/flags.h"
#include "plan/search/groups.h"
#include "plan/search/weighing.h"

/* The solver's values for what the flags leave open. Each model takes what it can use of them. */
typedef struct Choice {
    uint32_t context;
    uint32_t pool_tokens;
    uint32_t slot_mib; /* For windows and fixed states, which limits the sequences. */
    bool is_roomy;     /* More sequences, in larger steps. */
    bool is_modest;    /* Leaves most of the memory alone. */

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
} Problem;

/* Call it first, and after changing any flag but a size or a type. Refuses impossible flags. */
bool problem_arrange(Problem *problem, Error *err);

/* The flags' sizes, and the choice's where they give none. */
EngineSizes problem_sizes(const Problem *problem, uint32_t model);

/* All of a model's layers, on the CPU. */
StageSpec problem_whole(const Problem *problem, uint32_t model);

/* Some layers of `whole`, on a device. */
StageSpec stage_on(StageSpec whole, const Device *device, LayerRange layers);

#endif
