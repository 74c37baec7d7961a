/* solve.h: chooses the sizes that the flags leave open. For the planner's own files. */
#ifndef SNUG_PLAN_SOLVE_H
#define SNUG_PLAN_SOLVE_H

#include "plan/plan.h"

typedef struct Problem {
    StageSpec stage; /* Its tensors are known to be sound; its sizes are ignored. */
    PlanFlags flags;
    size_t supply_bytes;
} Problem;

typedef struct Solution {
    EngineSizes sizes;
    Demand demand;
    bool fits;
} Solution;

/* The smallest sizes that meet the flags. */
EngineSizes solve_smallest(const Problem *problem);

Solution solve(const Problem *problem);

/* Whether the flags fit with room for the supply to drift, as advice must. */
bool solve_fits_safely(const Problem *problem);

/* The largest value from `low` to `high` of one of problem->flags.sizes that fits safely, or 0.
 * `size` points into `problem`, and is left at the result. */
uint32_t solve_largest(Problem *problem, uint32_t *size, uint32_t low, uint32_t high);

Demand solve_demand(const Problem *problem, EngineSizes sizes);

/* remedy.c: fills in the reason and the remedies of a plan that does not fit. */
void remedies_find(Plan *plan, const Problem *problem);

#endif
