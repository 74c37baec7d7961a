/* solve.h: chooses the sizes that the flags leave open. */
#ifndef SNUG_PLAN_SEARCH_SOLVE_H
#define SNUG_PLAN_SEARCH_SOLVE_H

#include "plan/search/place.h"

/* The least that is of use. A problem starts from it, and fits if this does. */
extern const Choice smallest_choice;

/* Grows the choice of a problem that fits, and drops the CPUs if its GPUs need no help. */
void solve(Problem *problem);

/* The largest value from `low` to `high` of one of the problem's sizes that fits safely, or 0.
 * `size` points into `problem`, and is left at the result. */
uint32_t solve_largest(Problem *problem, uint32_t *size, uint32_t low, uint32_t high);

/* With the other flags as given: the longest context for all the models, each within its own, and
 * how many sequences of that length each can hold at once. */
typedef struct Reach {
    uint32_t context;
    uint32_t sequences;
} Reach;

Reach solve_reach(const Problem *problem);

#endif
