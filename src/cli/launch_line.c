#include "cli/launch_line.h"

#include "base/log.h"
#include "base/os.h"
#include "plan/hardware/hardware.h"

/* All of its memory, free or not, which is what vLLM takes its fraction of. */
static size_t capacity(const PlanFlags *flags, const Supply *supply, const Device *device) {
    if (device->product->usable_mib > 0) return device->product->usable_mib * MIB;
    if (flags->on.spec_count > 0) return device->limit_bytes;
    if (device->gpu) return device->gpu->total_bytes;
    return min_size(os_memory_installed(), supply->bytes[LIMIT_CGROUP]);
}

/* Of the largest GPU, or of the largest CPU where there is none. */
static bool fraction_to_size(PlanFlags *flags, const Supply *supply, Error *err) {
    Hardware hardware;
    if (!hardware_list(&hardware, &flags->on, supply, 0, err)) return false;

    size_t largest_gpu = 0;
    size_t largest_cpu = 0;
    for (const Device *device = hardware.devices; device < hardware.devices + hardware.device_count;
         device++) {
        size_t *largest = device_is_gpu(device) ? &largest_gpu : &largest_cpu;
        *largest = max_size(*largest, capacity(flags, supply, device));
    }

    size_t whole = largest_gpu ? largest_gpu : largest_cpu;
    size_t mebibytes = (size_t)((double)whole * flags->memory_fraction / (double)MIB);
    flags->memory = max_size(mebibytes, 1) * MIB;

    log_info("a fraction of %.3g of %s is taken as --memory %zuMiB", (double)flags->memory_fraction,
             size_text(whole).text, flags->memory / MIB);
    return true;
}

bool launch_line_adapt(PlanFlags *flags, const Supply *supply, Error *err) {
    return flags->memory_fraction == 0 || fraction_to_size(flags, supply, err);
}
