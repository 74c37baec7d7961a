#include "plan/search/groups.h"

/* A group never mixes GPUs and CPUs. Devices that do not fill one are left out. */
static void add_groups(Groups *groups, const Hardware *hardware, bool of_gpus, bool may_cross) {
    uint32_t ranks = 0;
    uint32_t machine = 0;

    for (uint32_t i = 0; i < hardware->device_count; i++) {
        const Device *device = &hardware->devices[i];
        if (device_is_gpu(device) != of_gpus || device->is_only_host) continue;

        if (device->machine != machine && !may_cross) ranks = 0;
        machine = device->machine;

        groups->members[groups->count * groups->size + ranks++] = i;
        if (ranks < groups->size) continue;

        groups->count++;
        ranks = 0;
    }
}

static void form_all(Groups *groups, const Hardware *hardware, bool may_cross) {
    groups->count = 0;
    add_groups(groups, hardware, true, may_cross);
    groups->gpu_count = groups->count;
    add_groups(groups, hardware, false, may_cross);
}

size_t group_limit(const Groups *groups, const Hardware *hardware, uint32_t group) {
    size_t least = SIZE_MAX;
    for (uint32_t rank = 0; rank < groups->size; rank++)
        least = min_size(least, hardware->devices[group_device(groups, group, rank)].limit_bytes);
    return least;
}

/* CPUs go before any GPU does. */
static void drop_smallest(Groups *groups, const Hardware *hardware) {
    uint32_t smallest = groups->gpu_count < groups->count ? groups->gpu_count : 0;

    for (uint32_t group = smallest; group < groups->count; group++)
        if (group_limit(groups, hardware, group) <= group_limit(groups, hardware, smallest))
            smallest = group;

    groups->count--;
    groups->gpu_count = min_u32(groups->gpu_count, groups->count);
    for (uint32_t i = smallest * groups->size; i < groups->count * groups->size; i++)
        groups->members[i] = groups->members[i + groups->size];
}

static bool refuse_too_few(uint32_t ranks, uint32_t stages, Error *err) {
    if (ranks > 1 && stages > 1)
        return fail_as(err, ERROR_USAGE,
                       "--tensor-parallel-size %u and --pipeline-parallel-size %u need %u devices, "
                       "and there are fewer; lower them, or name more with --on",
                       ranks, stages, ranks * stages);

    return fail_as(err, ERROR_USAGE,
                   "--%s-parallel-size needs %u devices, and there are fewer; lower it, or name "
                   "more with --on",
                   ranks > 1 ? "tensor" : "pipeline", ranks * stages);
}

/* Ranks are not chosen between: each takes its place in their order. */
static bool seat_ranks(Groups *groups, const Hardware *hardware, uint32_t count, Error *err) {
    if (groups->size * count != hardware->rank_count)
        return fail_as(err, ERROR_USAGE,
                       "there are %u ranks, and --tp %u times --pp %u is %u; start that many, or "
                       "change the flags",
                       hardware->rank_count, groups->size, count, groups->size * count);

    groups->count = count;
    groups->gpu_count = 0;

    for (uint32_t i = 0; i < hardware->device_count; i++) {
        const Device *device = &hardware->devices[i];
        if (device->is_only_host) continue;

        uint32_t group = device->process / groups->size;
        groups->members[device->process] = i;
        if (group == groups->gpu_count && device_is_gpu(device)) groups->gpu_count++;

        const Device *first = &hardware->devices[group_device(groups, group, 0)];
        if (device_is_gpu(device) != device_is_gpu(first))
            return fail_as(err, ERROR_USAGE,
                           "ranks %u (%s on %s) and %u (%s on %s) would share layers between a GPU "
                           "and a CPU; give each a GPU, or pass --device cpu",
                           first->process, first->product->name, first->host_name, device->process,
                           device->product->name, device->host_name);
    }
    return true;
}

bool groups_form(Groups *groups, const Hardware *hardware, uint32_t tensor_parallel,
                 uint32_t pipeline_parallel, Error *err) {
    uint32_t needed = max_u32(pipeline_parallel, 1);
    groups->size = max_u32(tensor_parallel, 1);
    if (hardware->rank_count > 0) return seat_ranks(groups, hardware, needed, err);

    /* Ranks talk at every layer, so they cross machines only when the flags leave no other way. */
    form_all(groups, hardware, false);
    if (groups->count < needed) form_all(groups, hardware, true);

    if (groups->count < needed) return refuse_too_few(groups->size, needed, err);

    while (pipeline_parallel && groups->count > pipeline_parallel) drop_smallest(groups, hardware);
    return true;
}
