/* launcher.h: what started this process, as its environment tells before MPI is loaded. */
#ifndef SNUG_CLUSTER_RANKS_LAUNCHER_H
#define SNUG_CLUSTER_RANKS_LAUNCHER_H

#include <stdint.h>
#include <sys/types.h>

/* The process id of a snug that started its own ranks. */
#define SUPERVISOR_VARIABLE "SNUG_SUPERVISOR"

typedef enum LauncherKind {
    LAUNCHER_NONE,
    LAUNCHER_ITSELF, /* It has planned, and is now to supervise ranks. */
    LAUNCHER_MPIRUN,
    LAUNCHER_SRUN,
} LauncherKind;

typedef struct Launcher {
    LauncherKind kind;
    uint32_t rank;
    uint32_t count;
    pid_t supervisor; /* Or 0. */
} Launcher;

Launcher launcher_detect(void);

#endif
