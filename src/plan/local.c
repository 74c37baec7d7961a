#include "plan/local.h"

#include "base/buffer.h"
#include "base/scan.h"
#include "plan/demand.h"

static Gpu *find(const GpuList *list, Text name, Error *err) {
    char storage[512];
    Buffer names = buffer_over(storage, sizeof storage);
    buffer_format(&names, "cpu");

    for (uint32_t i = 0; i < list->count; i++) {
        if (text_is_caseless(name, list->gpus[i]->name)) return list->gpus[i];
        buffer_format(&names, ", %s", list->gpus[i]->name);
    }

    error_set(err, ERROR_USAGE, "--device: there is no '%.*s' here; choose auto, or from %s%s",
              (int)min_size(name.length, 64), name.data, names.data,
              list->ggml_version ? "" : ". GPUs need the plug-in that make gpu builds");
    return NULL;
}

static bool add(LocalGpus *local, Gpu *gpu, Error *err) {
    for (uint32_t i = 0; i < local->count; i++) {
        const Gpu *known = local->gpus[i].gpu;
        if (known == gpu || (gpu->bus_id[0] && strcmp(gpu->bus_id, known->bus_id) == 0))
            return usage_error(err, "--device: %s and %s are one device; name it once", known->name,
                               gpu->name);
    }

    Product product = {gpu->name, .kind = gpu->is_unified ? DEVICE_UNIFIED : DEVICE_GPU};
    local->gpus[local->count++] = (LocalGpu){gpu, .product = product};
    return true;
}

static bool choose_named(LocalGpus *local, const GpuList *list, const char *names, Error *err) {
    local->uses_cpu = false;

    do {
        Text name = {names, strcspn(names, ",")};
        names += name.length;
        name = text_trim_blanks(name);

        if (text_is_caseless(name, "cpu")) {
            local->uses_cpu = true;
            continue;
        }

        Gpu *gpu = find(list, name, err);
        if (!gpu || !add(local, gpu, err)) return false;
    } while (*names++ == ',');

    for (uint32_t i = 0; i < local->count; i++)
        if (local->gpus[i].gpu->is_unified && local->count + local->uses_cpu > 1)
            return usage_error(err, "--device: %s uses the host's memory, so name it alone",
                               local->gpus[i].gpu->name);
    return true;
}

static bool choose_present(LocalGpus *local, const GpuList *list, Error *err) {
    for (uint32_t i = 0; i < list->count; i++)
        if (list->gpus[i]->is_default && !add(local, list->gpus[i], err)) return false;
    return true;
}

bool local_gpus_choose(LocalGpus *local, const GpuList *list, const char *choice, Error *err) {
    *local = (LocalGpus){.uses_cpu = true};
    return text_is_caseless(text_of(choice), "auto") ? choose_present(local, list, err)
                                                     : choose_named(local, list, choice, err);
}

bool local_gpus_list(LocalGpus *local, const char *choice, Error *err) {
    *local = (LocalGpus){.uses_cpu = true};
    if (text_is_caseless(text_of(choice), "cpu")) return true;

    GpuList list;
    if (!gpu_list(&list, err) || !local_gpus_choose(local, &list, choice, err)) return false;

    if (list.ggml_version && local->count == 0) local->idle_driver_bytes = DRIVER_BYTES;
    return true;
}

bool local_gpus_open(LocalGpus *local, const char *choice, Error *err) {
    if (!local_gpus_list(local, choice, err)) return false;

    for (const LocalGpu *chosen = local->gpus; chosen < local->gpus + local->count; chosen++)
        if (!chosen->gpu->ops->open(chosen->gpu, err)) return false;
    return true;
}

void local_gpus_query(LocalGpus *local) {
    for (LocalGpu *chosen = local->gpus; chosen < local->gpus + local->count; chosen++)
        chosen->free_bytes = chosen->gpu->ops->free_bytes(chosen->gpu);
}

void local_gpus_close(LocalGpus *local) {
    if (local->count == 0) return;

    for (uint32_t i = 0; i < local->count; i++) local->gpus[i].gpu->ops->close(local->gpus[i].gpu);
    *local = (LocalGpus){.uses_cpu = true, .idle_driver_bytes = DRIVER_BYTES};
}
