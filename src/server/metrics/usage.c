#include "server/metrics/usage.h"

#include "plan/procfs.h"

size_t usage_resident_bytes(void) {
    size_t bytes = 0;
    return procfs_field("/proc/self", "status", "VmRSS:", &bytes) ? bytes : 0;
}

/* Each model's pool counts for the bytes that it has on this device. */
static size_t cache_bytes(const Queue *queue, const PlannedDevice *device) {
    const Plan *plan = queue->service->plan;
    double held = 0;
    double pooled = 0;

    for (uint32_t i = 0; i < queue->catalog->count; i++) {
        const StageSpec *whole = &plan->models[i].whole;
        double layers = device->layers[i].end - device->layers[i].first;
        double weight = (double)shape_cache_need(whole->shape, whole->cache_is_fp8).token_bytes *
                        layers / whole->shape->layer_count;

        held += weight * engine_stats(queue->catalog->offers[i].model->engine).kv_tokens_used;
        pooled += weight * whole->sizes.kv_tokens;
    }
    return pooled > 0 ? (size_t)((double)device->demand.bytes[PART_KV_CACHE] * (held / pooled)) : 0;
}

static size_t request_bytes(const Queue *queue) {
    size_t bytes = queue->in_workspace ? queue->service->memory.workspace.size : 0;

    for (uint32_t i = 0; i < queue->count; i++) {
        const Job *job = queue->line[i];
        bytes += (job->body.base ? job->body.size : 0) + (job->share.base ? job->share.size : 0);
    }
    return bytes;
}

/* All that the plan lays out is resident from the start, so the rest of the process is runtime. */
static size_t runtime_bytes(const Demand *demand) {
    size_t resident = usage_resident_bytes();
    size_t allowance = demand->bytes[PART_RUNTIME];
    return resident > 0 ? sub_sat(resident, demand->total - allowance) : allowance;
}

size_t usage_device_bytes(const Queue *queue, uint32_t device, Part part) {
    const PlannedDevice *planned = &queue->service->plan->devices[device];
    bool is_our_host = planned->device.machine == 0 && planned->device.process == 0 &&
                       planned->device.host == device;

    if (part == PART_KV_CACHE) return cache_bytes(queue, planned);
    if (part == PART_REQUESTS && is_our_host) return request_bytes(queue);
    if (part == PART_RUNTIME && is_our_host && !device_is_gpu(&planned->device))
        return runtime_bytes(&planned->demand);
    return planned->demand.bytes[part];
}

uint32_t usage_held_back(const Queue *queue, uint32_t offer) {
    uint32_t count = 0;

    for (uint32_t i = 0; i < queue->count; i++)
        count += queue->line[i]->state == JOB_NEEDS_REPLY_ROOM && queue->line[i]->offer == offer;
    return count;
}
