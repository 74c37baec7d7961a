/* cgroup.h: the limits of this process's control groups, v1 and v2, and of their ancestors.
 * `root` goes before every path: "" for this machine, or a made-up tree. */
#ifndef SNUG_PLAN_CGROUP_H
#define SNUG_PLAN_CGROUP_H

#include "base/size.h"

/* What this process could hold before the tightest group is full, or SIZE_MAX without a limit.
 * File cache counts as free, as the kernel drops it on demand, and so do `own_bytes`. */
size_t cgroup_memory_room(const char *root, size_t own_bytes);

/* The same for all processes whose tightest group is the same, or 0 without a limit. */
uint64_t cgroup_memory_id(const char *root);

/* Whole CPUs in the tightest quota and at least 1, or UINT32_MAX without a quota. */
uint32_t cgroup_cpu_quota(const char *root);

#endif
