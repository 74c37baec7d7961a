/* supervisor.h: this command line again, as several ranks on this machine, under mpirun.
 * They get this process's signals, and end when it does, however it does. */
#ifndef SNUG_CLUSTER_RANKS_SUPERVISOR_H
#define SNUG_CLUSTER_RANKS_SUPERVISOR_H

#include "base/size.h"

/* Whether there is an MPI to start ranks with. */
bool supervisor_check(Error *err);

typedef enum JobEnd {
    JOB_DONE,
    JOB_FAILED,    /* The error has no message if a rank has given it. */
    JOB_NEVER_MET, /* MPI could not start them, and nothing was done. */
} JobEnd;

/* Runs this program again in this process, as LAUNCHER_ITSELF, and returns only if it cannot.
 * Nothing else makes a GPU's driver give back what it took while the plan was made.
 * `words` follow the program's name, and end with NULL. */
void supervisor_start_afresh(char *const *words);

/* After supervisor_start_afresh. */
JobEnd supervisor_run(uint32_t count, char *const *words, Error *err);

#endif
