/* watchdog.h: a thread that ends this process when another rank falls silent.
 * MPI waits for ever on a dead link, and not every launcher ends a job that has lost a rank. */
#ifndef SNUG_CLUSTER_RANKS_WATCHDOG_H
#define SNUG_CLUSTER_RANKS_WATCHDOG_H

#include "cluster/ranks/world.h"

#define SILENCE_VARIABLE "SNUG_RANK_TIMEOUT"

bool watchdog_read_silence(uint32_t *seconds, Error *err);

/* See world_join for `stop`. Under a supervisor, the first rank also takes its signals. */
Watchdog *watchdog_start(const World *world, void (*stop)(void), Error *err);

/* From now on SIGINT and SIGTERM do not end this rank, but ask the first to stop the job. */
void watchdog_pass_signals_on(void);

void watchdog_stop(Watchdog *watchdog);

#endif
