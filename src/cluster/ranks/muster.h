/* muster.h: what the ranks tell each other so that all make one plan. Every rank makes each call.
 */
#ifndef SNUG_CLUSTER_RANKS_MUSTER_H
#define SNUG_CLUSTER_RANKS_MUSTER_H

#include "cluster/ranks/world.h"
#include "plan/plan.h"

/* Refuses ranks of another version of snug, or with other kernels. */
bool muster_builds(World *world, Error *err);

/* Opens the first GPU of --device that no earlier rank on this machine has, or else none. */
bool muster_gpus(World *world, const char *choice, LocalGpus *own, Error *err);

void muster_crew(World *world, const Supply *own, Crew *crew);

/* The least that any rank has. */
size_t muster_least(World *world, size_t own);

bool muster_plans(World *world, const Plan *plan, Error *err);

/* After they were fetched. Ranks that share a machine and a folder read nothing for this. */
bool muster_checkpoints(World *world, Checkpoint *checkpoint, Error *err);

#endif
