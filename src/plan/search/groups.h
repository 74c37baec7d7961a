/* groups.h: the devices that may hold a stage, in the order of the pipeline.
 * A group is one device, or the tensor-parallel ranks that share each of its layers. */
#ifndef SNUG_PLAN_SEARCH_GROUPS_H
#define SNUG_PLAN_SEARCH_GROUPS_H

#include "plan/hardware/hardware.h"

typedef struct Groups {
    uint32_t size;
    uint32_t count;
    uint32_t gpu_count; /* These come first, and the rest are of CPUs. */
    uint32_t members[DEVICES_MAX];
} Groups;

static inline uint32_t group_device(const Groups *groups, uint32_t group, uint32_t rank) {
    return groups->members[group * groups->size + rank];
}

/* That of its smallest member. */
size_t group_limit(const Groups *groups, const Hardware *hardware, uint32_t group);

/* With `pipeline_parallel`, exactly that many: the largest. Either size may be 0 for not given. */
bool groups_form(Groups *groups, const Hardware *hardware, uint32_t tensor_parallel,
                 uint32_t pipeline_parallel, Error *err);

#endif
