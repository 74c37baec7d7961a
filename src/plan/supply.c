#include "plan/supply.h"

#include <sys/resource.h>

#include "base/os.h"
#include "plan/cgroup.h"
#include "plan/procfs.h"

static const struct {
    const char *key;
    const char *phrase;
} limit_names[LIMIT_COUNT] = {
    [LIMIT_AVAILABLE] = {"available", "available memory"},
    [LIMIT_CGROUP] = {"cgroup", "the cgroup limit"},
    [LIMIT_ADDRESS_SPACE] = {"address_space", "the address-space limit (ulimit -v)"},
    [LIMIT_DATA] = {"data", "the data limit (ulimit -d)"},
};

const char *limit_key(Limit limit) {
    return limit_names[limit].key;
}

const char *limit_phrase(Limit limit) {
    return limit_names[limit].phrase;
}

const char *limit_share_phrase(Limit limit) {
    return limit == LIMIT_CGROUP ? "its share of the cgroup limit"
                                 : "its share of available memory";
}

static size_t own_bytes(const char *root, const char *key) {
    size_t bytes = 0;
    procfs_field(root, "proc/self/status", key, &bytes);
    return bytes;
}

/* These limits count what is mapped, resident or not, and a plan counts only the resident. */
static size_t rlimit_room(int resource, size_t mapped, size_t resident) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return SIZE_MAX;
    return sub_sat(limit.rlim_cur, sub_sat(mapped, resident));
}

Supply supply_query(const char *root) {
    size_t resident = own_bytes(root, "VmRSS:");
    size_t anonymous = own_bytes(root, "RssAnon:");

    size_t available = os_memory_installed();
    if (procfs_field(root, "proc/meminfo", "MemAvailable:", &available))
        available = add_sat(available, anonymous);

    Supply supply = {
        .bytes[LIMIT_AVAILABLE] = available,
        .bytes[LIMIT_CGROUP] = cgroup_memory_room(root, resident),
        .bytes[LIMIT_ADDRESS_SPACE] = rlimit_room(RLIMIT_AS, own_bytes(root, "VmSize:"), resident),
        .bytes[LIMIT_DATA] = rlimit_room(RLIMIT_DATA, own_bytes(root, "VmData:"), anonymous),
        .cpus_allowed = os_cpus_allowed(),
        .cpu_quota = cgroup_cpu_quota(root),
    };

    for (Limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (supply.bytes[limit] < supply_bytes(&supply)) supply.tightest = limit;
    return supply;
}
