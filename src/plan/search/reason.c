#include "plan/search/remedy.h"

static const PlannedDevice *furthest_over(const Plan *plan) {
    const PlannedDevice *worst = plan->devices;

    for (const PlannedDevice *on = worst; on < plan->devices + plan->device_count; on++)
        if (sub_sat(on->demand.total, on->device.limit_bytes) >
            sub_sat(worst->demand.total, worst->device.limit_bytes))
            worst = on;
    return worst;
}

static void name_cause(const Plan *plan, const PlannedDevice *worst, Buffer *reason) {
    const size_t *bytes = worst->demand.bytes;

    if (bytes[PART_KV_CACHE] == 0)
        buffer_add_string(reason, "; it is the host, which keeps the requests and the driver");
    else if (bytes[PART_WEIGHTS] > worst->device.limit_bytes)
        buffer_format(reason, "; the weights alone are %s", size_text(bytes[PART_WEIGHTS]).text);
    else if (plan->model_count > 1)
        buffer_format(reason, "; the weights are %s and the KV caches are %s",
                      size_text(bytes[PART_WEIGHTS]).text, size_text(bytes[PART_KV_CACHE]).text);
    else
        buffer_format(reason, "; the weights are %s and the KV cache for %s tokens is %s",
                      size_text(bytes[PART_WEIGHTS]).text,
                      count_text(plan->models[0].whole.sizes.kv_tokens).text,
                      size_text(bytes[PART_KV_CACHE]).text);
}

void reason_write(Plan *plan) {
    const PlannedDevice *worst = furthest_over(plan);
    const Device *device = &worst->device;
    Buffer reason = buffer_over(plan->reason, sizeof plan->reason);

    if (device->host_name)
        buffer_format(&reason, "on the fullest device (%s of rank %u, on %s) ",
                      device->product->name, device->process, device->host_name);
    else if (plan->device_count > 1)
        buffer_format(&reason, "on the fullest device (%s, machine %u) ", device->product->name,
                      device->machine);

    buffer_format(&reason, "the plan needs %s, which is %s more than the %s that %s allows",
                  size_text(worst->demand.total).text,
                  size_text(worst->demand.total - device->limit_bytes).text,
                  size_text(device->limit_bytes).text, device->limit_phrase);
    name_cause(plan, worst, &reason);

    if (plan->remedy_count == 0)
        buffer_add_string(&reason,
                          ". No flag helps: choose a smaller model, or give snug more memory");
}
