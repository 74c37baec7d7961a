#include "cluster/ranks/launcher.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/size.h"

/* mpirun comes first, as it may itself use srun. A batch script has no step, and so no launcher. */
static const struct {
    LauncherKind kind;
    const char *sign; /* Only this launcher sets it. */
    const char *rank;
    const char *count;
} launchers[] = {
    {LAUNCHER_MPIRUN, "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {LAUNCHER_MPIRUN, "MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE"},
    {LAUNCHER_SRUN, "SLURM_STEP_ID", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
};

static bool read_number(const char *variable, uint32_t *number) {
    const char *text = getenv(variable);
    Error ignored;
    return text && count_parse(text, number, &ignored);
}

Launcher launcher_detect(void) {
    uint32_t number = 0;
    read_number(SUPERVISOR_VARIABLE, &number);

    pid_t supervisor = (pid_t)min_u32(number, INT32_MAX);
    if (supervisor == getpid())
        return (Launcher){LAUNCHER_ITSELF, .count = 1, .supervisor = supervisor};

    for (size_t i = 0; i < COUNT(launchers); i++) {
        Launcher launcher = {.kind = launchers[i].kind, .supervisor = supervisor};
        if (getenv(launchers[i].sign) && read_number(launchers[i].rank, &launcher.rank) &&
            read_number(launchers[i].count, &launcher.count))
            return launcher;
    }
    return (Launcher){LAUNCHER_NONE, .count = 1};
}
