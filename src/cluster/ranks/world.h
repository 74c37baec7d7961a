/* world.h: the ranks of one job, and calls that wait for them without holding a core.
 * A wait has no limit of its own: the watchdog ends the process when a rank falls silent. */
#ifndef SNUG_CLUSTER_RANKS_WORLD_H
#define SNUG_CLUSTER_RANKS_WORLD_H

#include "cluster/ranks/launcher.h"
#include "cluster/ranks/transport.h"
#include "model/collective.h"
#include "plan/hardware/crew.h"

typedef struct Watchdog Watchdog;

/* Stays where it was joined. */
typedef struct World {
    Collective group; /* After world_form_groups. */
    uint32_t group_size;
    const Transport *transport;
    Launcher launcher;
    uint32_t rank;
    uint32_t count;

    HostName host_names[CREW_MAX];
    _Atomic bool has_host_names;
    Watchdog *watchdog;
} World;

/* `stop` is called on the first rank, from another thread, when some other rank gets SIGTERM. */
bool world_join(World *world, Launcher launcher, void (*stop)(void), Error *err);

/* Every rank calls the next four, in the same order. */

void world_leave(World *world);

/* `all` becomes each rank's `own`, in order. */
void world_exchange(World *world, const void *own, size_t bytes, void *all);

/* Whether every rank succeeded. If not, all take the error of the first that failed, with its rank
 * and machine unless they all failed alike. */
bool world_agree(World *world, bool succeeded, Error *err);

void world_form_groups(World *world, uint32_t size);

/* It may wait until the other rank receives. */
void world_send(World *world, Text message, uint32_t to, Channel channel);

/* For a message that may be long in coming. */
Text world_receive(World *world, char *storage, size_t capacity, uint32_t from, Channel channel);

/* For a transfer that ends within a step. */
void world_wait(World *world, Transfer *transfer);

/* The same inside a layer, where the wait is mostly short. */
void world_wait_for_group(World *world, Transfer *transfer);

#endif
