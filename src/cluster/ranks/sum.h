/* sum.h: the all-reduce of a group of ranks.
 *
 * Each rank adds up one part of the values and hands its totals round, so all of them work and send
 * at once. Open MPI's own, when it may not block, takes all values through one rank. */
#ifndef SNUG_CLUSTER_RANKS_SUM_H
#define SNUG_CLUSTER_RANKS_SUM_H

#include "cluster/ranks/world.h"

/* Every value is added in the order of the ranks, so its total does not depend on the batch. */
void group_sum(World *world, float *values, size_t count);

#endif
