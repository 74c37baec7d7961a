#include "plan/hardware/crew.h"

#include <unistd.h>

#include "base/hash.h"
#include "plan/cgroup.h"
#include "plan/procfs.h"

HostName host_name_query(void) {
    char whole[256] = "";
    gethostname(whole, sizeof whole - 1);

    HostName name = {0};
    memcpy(name.text, whole, sizeof name.text - 1);
    return name;
}

/* Of the first line that starts so, or 0. */
static uint64_t hash_of_line(const char *name, const char *start) {
    FILE *file = procfs_open("/proc", name);
    if (!file) return 0;

    char line[4096];
    uint64_t hash = 0;
    while (hash == 0 && fgets(line, sizeof line, file))
        if (text_starts_with(text_of(line), text_of(start)))
            hash = hash_bytes(0, line, strlen(line));

    fclose(file);
    return hash;
}

uint64_t machine_id_query(void) {
    uint64_t boot = hash_of_line("sys/kernel/random/boot_id", "");
    HostName name = host_name_query();
    return boot ? boot : hash_bytes(0, name.text, strlen(name.text));
}

RankSupply rank_supply(const Supply *supply, const LocalGpu *gpu) {
    uint64_t machine = machine_id_query();
    RankSupply own = {
        .host_name = host_name_query(),
        .machine_id = machine,
        .cgroup_id = machine ^ cgroup_memory_id(""),
        .cpus_id = machine ^ hash_of_line("self/status", "Cpus_allowed:"),
        .cpus_allowed = supply->cpus_allowed,
        .cpu_quota = supply->cpu_quota,
        .idle_driver_bytes = supply->local->idle_driver_bytes,
    };
    memcpy(own.bytes, supply->bytes, sizeof own.bytes);
    if (!gpu) return own;

    own.kind = gpu->product.kind;
    own.gpu_free_bytes = gpu->free_bytes;
    snprintf(own.gpu_name, sizeof own.gpu_name, "%s", gpu->product.name);
    return own;
}

void crew_seat(Crew *crew, uint32_t rank, Gpu *gpu) {
    const RankSupply *supply = &crew->supplies[rank];
    if (supply->kind == DEVICE_CPU) return;

    crew->gpus[rank] = (LocalGpu){
        .gpu = gpu ? gpu : gpu_imagined(),
        .product = {supply->gpu_name, .kind = supply->kind},
        .free_bytes = supply->gpu_free_bytes,
    };
}

static bool is_first_of_its_name(const Crew *crew, uint32_t rank) {
    for (uint32_t other = 0; other < rank; other++)
        if (strcmp(crew->supplies[other].host_name.text, crew->supplies[rank].host_name.text) == 0)
            return false;
    return true;
}

/* Machines go by their names, and are numbered as they first appear. */
static uint32_t machine_number(const Crew *crew, const HostName *name) {
    uint32_t number = 0;
    for (uint32_t rank = 0; strcmp(crew->supplies[rank].host_name.text, name->text) != 0; rank++)
        number += is_first_of_its_name(crew, rank);
    return number;
}

RankShare crew_share(const Crew *crew, uint32_t rank) {
    const RankSupply *own = &crew->supplies[rank];
    uint32_t sharers[LIMIT_COUNT] = {0};
    uint32_t cpu_sharers = 0;

    for (const RankSupply *other = crew->supplies; other < crew->supplies + crew->count; other++) {
        sharers[LIMIT_AVAILABLE] += other->machine_id == own->machine_id;
        sharers[LIMIT_CGROUP] += other->cgroup_id == own->cgroup_id;
        cpu_sharers += other->cpus_id == own->cpus_id;
    }

    uint32_t threads = min_u32(own->cpus_allowed / max_u32(cpu_sharers, 1),
                               own->cpu_quota / max_u32(sharers[LIMIT_CGROUP], 1));
    RankShare share = {
        .machine = machine_number(crew, &own->host_name),
        .neighbours = sharers[LIMIT_AVAILABLE],
        .bytes = SIZE_MAX,
        .thread_count = max_u32(threads, 1),
    };

    for (Limit limit = 0; limit < LIMIT_COUNT; limit++) {
        size_t bytes = own->bytes[limit] / max_u32(sharers[limit], 1);
        if (bytes >= share.bytes) continue;

        share.bytes = bytes;
        share.limit_phrase = sharers[limit] > 1 ? limit_share_phrase(limit) : limit_phrase(limit);
    }
    return share;
}
