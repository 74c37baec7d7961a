/* Takes the words of `snug plan`. Prints the plan, and then a line for each stage on each device:
 * what the loader's layout carved for it, in address space that is touched only where it writes. */
#include <sys/mman.h>

#include "cli/planned.h"

static bool carve(const Plan *plan, uint32_t model, uint32_t device, Error *err) {
    StageSpec spec = plan_stage(plan, model, device);
    Footprint footprint;
    if (!layout_measure(&spec, &footprint, err)) return false;

    Arena memory = {0};
    for (Region region = 0; region < REGION_COUNT; region++)
        memory.size += region_bytes(&footprint, region);

    memory.base = mmap(NULL, memory.size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(memory.base != MAP_FAILED);

    GpuRegion on_gpu[REGION_TABLE];
    Arena given[REGION_COUNT] = {0};
    for (Region region = 0; spec.device && region < REGION_TABLE; region++) {
        on_gpu[region] = (GpuRegion){.chunk_bytes_max = GIB};
        given[region] = gpu_region_arena(&on_gpu[region], region_bytes(&footprint, region));
    }

    /* It ends the program if a region takes a byte more or less than was measured. */
    static Layout layout;
    bool carved = layout_carve(&layout, &spec, &footprint, &memory, given, err);
    munmap(memory.base, memory.size);

    printf("{\"device\": %u, \"host\": %u, \"model\": %u, \"regions\": [", device,
           plan->devices[device].device.host, model);
    for (Region region = 0; region < REGION_COUNT; region++)
        printf("%s%zu", region > 0 ? ", " : "", footprint.used[region]);
    puts("]}");
    return carved;
}

static bool carve_all(const Planned *planned, Error *err) {
    const Plan *plan = &planned->plan;
    puts(planned->json.data);

    for (uint32_t device = 0; plan->fits && device < plan->device_count; device++)
        for (uint32_t model = 0; model < plan->model_count; model++)
            if (!range_is_empty(plan->devices[device].layers[model]) &&
                !carve(plan, model, device, err))
                return false;
    return true;
}

int main(int argc, char **argv) {
    static Options options;
    static Planned planned;
    Error err;

    bool done = options_parse(argc, argv, &options, &err) &&
                planned_open(&planned, &options, &err) && carve_all(&planned, &err);
    planned_close(&planned);
    options_close(&options);
    if (done) return 0;

    log_error("%s", err.message);
    return err.kind == ERROR_USAGE ? 2 : 1;
}
