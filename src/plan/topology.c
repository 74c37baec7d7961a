#include "plan/topology.h"

#include <hwloc.h>
#include <stdio.h>

static uint32_t count_of(hwloc_topology_t machine, hwloc_obj_type_t type) {
    int count = hwloc_get_nbobjs_by_type(machine, type);
    return count > 0 ? (uint32_t)count : 0;
}

static size_t cache_bytes(hwloc_topology_t machine, hwloc_obj_type_t type) {
    hwloc_obj_t cache = hwloc_get_obj_by_type(machine, type, 0);
    return cache ? cache->attr->cache.size : 0;
}

Topology topology_query(void) {
    Topology topology = {.model = "unknown"};
    hwloc_topology_t machine = NULL;
    if (hwloc_topology_init(&machine) != 0) return topology;

    if (hwloc_topology_load(machine) == 0) {
        hwloc_obj_t package = hwloc_get_obj_by_type(machine, HWLOC_OBJ_PACKAGE, 0);
        const char *model = package ? hwloc_obj_get_info_by_name(package, "CPUModel") : NULL;
        if (model) snprintf(topology.model, sizeof topology.model, "%s", model);

        topology.cores = count_of(machine, HWLOC_OBJ_CORE);
        topology.numa_nodes = count_of(machine, HWLOC_OBJ_NUMANODE);
        topology.l2_bytes = cache_bytes(machine, HWLOC_OBJ_L2CACHE);
        topology.l3_bytes = cache_bytes(machine, HWLOC_OBJ_L3CACHE);
    }

    hwloc_topology_destroy(machine);
    return topology;
}
