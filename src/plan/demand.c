#include "plan/demand.h"

/* The runtime allowance: code and libraries, the heap that libcurl leaves, the HTTP server's capped
 * connections, and the fixed threads' stacks. docs/memory.md has the measurements. */
#define RUNTIME_BASE_BYTES (40 * MIB)

/* GnuTLS's session and records, for each of those connections. */
#define RUNTIME_TLS_BYTES (32 * MIB)

/* What a compute thread touches of its stack, and the kernel's own stack for it. */
#define RUNTIME_THREAD_BYTES (64 * KIB)

/* An 8-byte entry for each 4 KiB page. Linux sets them aside under huge pages too. */
#define BYTES_PER_PAGE_TABLE_BYTE 512

static const struct {
    const char *key;
    const char *label;
} part_names[PART_COUNT] = {
    [PART_WEIGHTS] = {"weights", "weights"}, [PART_KV_CACHE] = {"kv_cache", "KV cache"},
    [PART_SCRATCH] = {"scratch", "scratch"}, [PART_REQUESTS] = {"requests", "requests"},
    [PART_RUNTIME] = {"runtime", "runtime"},
};

static const Part region_parts[REGION_COUNT] = {
    [REGION_WEIGHTS] = PART_WEIGHTS, [REGION_KV_CACHE] = PART_KV_CACHE,
    [REGION_SCRATCH] = PART_SCRATCH, [REGION_TABLE] = PART_WEIGHTS,
    [REGION_RECORDS] = PART_SCRATCH, [REGION_ENGINE] = PART_SCRATCH,
    [REGION_INTAKE] = PART_REQUESTS, [REGION_REQUESTS] = PART_REQUESTS,
};

const char *part_key(Part part) {
    return part_names[part].key;
}

const char *part_label(Part part) {
    return part_names[part].label;
}

void load_add(Load *device, Load *host, const Footprint *stage, bool is_gpu, bool is_first_rank) {
    Region end = is_first_rank ? REGION_COUNT : REGION_ENGINE;

    for (Region region = 0; region < end; region++) {
        size_t *held = &(region < REGION_TABLE ? device : host)->regions[region];
        size_t bytes = region_bytes(stage, region);
        *held = region_is_shared(region) ? max_size(*held, bytes) : add_sat(*held, bytes);
    }

    host->is_host = true;
    if (is_gpu) device->has_driver = host->has_driver = true;
}

size_t process_allowance(uint32_t thread_count, size_t table_bytes, bool serves_tls) {
    return RUNTIME_BASE_BYTES + (serves_tls ? RUNTIME_TLS_BYTES : 0) +
           thread_count * RUNTIME_THREAD_BYTES + table_bytes;
}

Demand load_demand(const Load *load, size_t process_bytes) {
    Demand demand = {.driver_bytes = load->has_driver ? DRIVER_BYTES : 0};

    for (Region region = 0; region < REGION_COUNT; region++) {
        size_t *part = &demand.bytes[region_parts[region]];
        *part = add_sat(*part, load->regions[region]);
        demand.total = add_sat(demand.total, load->regions[region]);
    }

    size_t runtime = demand.driver_bytes;
    if (load->is_host) runtime += process_bytes + demand.total / BYTES_PER_PAGE_TABLE_BYTE;

    demand.bytes[PART_RUNTIME] = round_up(runtime, PAGE_BYTES);
    demand.total = add_sat(demand.total, demand.bytes[PART_RUNTIME]);
    return demand;
}
