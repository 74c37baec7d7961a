#include "plan/hardware/hardware.h"

#include "plan/hardware/crew.h"

/* Measured supply drifts from second to second, so what snug chooses stays a little under it. */
#define DRIFT_SHARE 32
#define DRIFT_BYTES_MAX (512 * MIB)

static Device measured(const Product *product, size_t bytes, const char *phrase) {
    return (Device){
        .product = product,
        .limit_bytes = bytes,
        .safe_bytes = bytes - min_size(bytes / DRIFT_SHARE, DRIFT_BYTES_MAX),
        .limit_phrase = phrase,
    };
}

/* A GPU that shares the host's memory is the one device, as that memory is counted once. */
static void add_process(Hardware *hardware, Device host, const LocalGpus *local) {
    uint32_t first = hardware->device_count;

    for (const LocalGpu *found = local->gpus; found < local->gpus + local->count; found++) {
        bool is_unified = found->product.kind == DEVICE_UNIFIED;
        Device device = is_unified && host.limit_bytes <= found->free_bytes
                            ? measured(&found->product, host.limit_bytes, host.limit_phrase)
                            : measured(&found->product, found->free_bytes, "its driver");

        device.gpu = found->gpu;
        device.host = is_unified ? first : first + local->count;
        hardware->devices[hardware->device_count++] = device;
        if (is_unified) return;
    }

    host.host = hardware->device_count;
    host.is_only_host = !local->uses_cpu;
    hardware->devices[hardware->device_count++] = host;
}

static void add_this_machine(Hardware *hardware, const Supply *supply) {
    static const LocalGpus none = {.uses_cpu = true};
    Device host = measured(cpu_product, supply_bytes(supply), limit_phrase(supply->tightest));

    add_process(hardware, host, supply->local ? supply->local : &none);
    hardware->machine_count++;
}

static void add_rank(Hardware *hardware, const Crew *crew, uint32_t rank) {
    RankShare share = crew_share(crew, rank);
    const LocalGpu *gpu = &crew->gpus[rank];
    LocalGpus local = {.gpus = {*gpu}, .count = gpu->gpu ? 1 : 0, .uses_cpu = !gpu->gpu};

    uint32_t first = hardware->device_count;
    add_process(hardware, measured(cpu_product, share.bytes, share.limit_phrase), &local);
    if (gpu->gpu) hardware->devices[first].product = &gpu->product; /* Not the copy's. */

    for (uint32_t i = first; i < hardware->device_count; i++) {
        Device *device = &hardware->devices[i];
        device->machine = share.machine;
        device->host_name = crew->supplies[rank].host_name.text;
        device->process = rank;
        device->thread_count = share.thread_count;
        device->neighbours = device->host == i ? share.neighbours : 1;
    }

    hardware->machine_count = max_u32(hardware->machine_count, share.machine + 1);
    hardware->rank_count++;
}

static bool add_device(Hardware *hardware, const Product *product, size_t bytes, Error *err) {
    if (hardware->device_count == DEVICES_MAX)
        return fail_as(err, ERROR_USAGE, "--on names over %d devices and hosts; plan for fewer",
                       DEVICES_MAX);

    uint32_t index = hardware->device_count++;
    Device *device = &hardware->devices[index];
    *device =
        (Device){product, hardware->machine_count, index, bytes, bytes, .limit_phrase = "--on"};

    device->gpu = device_is_gpu(device) ? gpu_imagined() : NULL;
    device->is_only_host = bytes == LIMIT_UNKNOWN;
    return true;
}

/* Cards keep their records on their machine's first CPU, which is added if --on names none. */
static bool find_hosts(Hardware *hardware, uint32_t first, Error *err) {
    Device *devices = hardware->devices;
    if (devices[first].product->kind == DEVICE_UNIFIED) return true;

    uint32_t host = first;
    while (host < hardware->device_count && device_is_gpu(&devices[host])) host++;
    if (host == hardware->device_count && !add_device(hardware, cpu_product, LIMIT_UNKNOWN, err))
        return false;

    for (uint32_t i = first; i < hardware->device_count; i++)
        if (device_is_gpu(&devices[i])) devices[i].host = host;
    return true;
}

static bool add_machine(Hardware *hardware, const MachineSpec *spec, Error *err) {
    uint32_t first = hardware->device_count;

    for (const MachinePart *part = spec->parts; part < spec->parts + spec->part_count; part++)
        for (uint32_t i = 0; i < part->count; i++)
            if (!add_device(hardware, part->product, part->bytes, err)) return false;

    if (!find_hosts(hardware, first, err)) return false;
    hardware->machine_count++;
    return true;
}

static void cap(Device *device, size_t memory) {
    memory /= max_u32(device->neighbours, 1);
    if (device->limit_bytes == LIMIT_UNKNOWN || memory > device->limit_bytes) return;

    device->limit_bytes = memory;
    device->safe_bytes = min_size(device->safe_bytes, memory);
    device->limit_phrase = device->neighbours > 1 ? "its share of --memory" : "--memory";
}

bool hardware_list(Hardware *hardware, const Machines *machines, const Supply *supply,
                   size_t memory, Error *err) {
    hardware->device_count = 0;
    hardware->machine_count = 0;
    hardware->rank_count = 0;

    if (supply->crew)
        for (uint32_t rank = 0; rank < supply->crew->count; rank++)
            add_rank(hardware, supply->crew, rank);
    else if (machines->spec_count == 0)
        add_this_machine(hardware, supply);

    for (uint32_t i = 0; i < machines->spec_count; i++)
        for (uint32_t copy = 0; copy < machines->specs[i].count; copy++)
            if (!add_machine(hardware, &machines->specs[i], err)) return false;

    for (uint32_t i = 0; memory && i < hardware->device_count; i++)
        cap(&hardware->devices[i], memory);
    return true;
}
