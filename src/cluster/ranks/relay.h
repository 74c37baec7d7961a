/* relay.h: steps on their way round the ranks.
 *
 * Consecutive ranks share a stage. The first rank has the engine, and gives each step to its
 * group. Every rank hands the step and its rows to the one in its place in the next group, and the
 * last group's first rank sends the results back. So each stage can work on a step of its own. */
#ifndef SNUG_CLUSTER_RANKS_RELAY_H
#define SNUG_CLUSTER_RANKS_RELAY_H

#include "cluster/ranks/world.h"

typedef struct Relay Relay;

/* A LinkLayout that gives a Relay. */
void *relay_layout(Arena *host, const StageSpec *spec);

void relay_connect(Relay *relay, World *world, PipelineStage *stage);

/* On the first rank: for its engine, and then, once that has stopped, to end the others' turns. */
Pipeline *relay_pipeline(Relay *relay);
void relay_stop(Relay *relay);

/* On the others: runs steps until the first stops. */
void relay_follow(Relay *relay);

#endif
