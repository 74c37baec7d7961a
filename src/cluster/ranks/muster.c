#include "cluster/ranks/muster.h"

#include <stdlib.h>

#include "base/hash.h"
#include "checkpoint/fingerprint.h"
#include "cluster/ranks/relay.h"

static uint64_t hash_string(uint64_t seed, const char *text) {
    return hash_bytes(seed, text, strlen(text));
}

/* The first rank whose digest is not the first's, or 0. */
static uint32_t find_odd_one(World *world, uint64_t own) {
    uint64_t all[CREW_MAX];
    world_exchange(world, &own, sizeof own, all);

    for (uint32_t rank = 1; rank < world->count; rank++)
        if (all[rank] != all[0]) return rank;
    return 0;
}

static bool check_same(World *world, uint64_t own, const char *what, const char *way_out,
                       Error *err) {
    uint32_t odd = find_odd_one(world, own);
    return odd == 0 || fail(err, "rank %u on %s has %s than rank 0 on %s; %s", odd,
                            world->host_names[odd].text, what, world->host_names[0].text, way_out);
}

/* Kernels pack weights and round in their own ways, and a group's ranks must get the same bits. */
bool muster_builds(World *world, Error *err) {
    if (!check_same(world, hash_string(0, SNUG_VERSION), "another version of snug",
                    "install the same one on each machine", err))
        return false;

    const Kernels *kernels = kernels_choose(err);
    return world_agree(world, kernels != NULL, err) && kernels &&
           check_same(world, hash_string(0, kernels->name), "other CPU kernels",
                      "set " KERNELS_VARIABLE " to a level that snug check lists on every machine",
                      err);
}

/* The GPUs that one rank may use, in the order of its choice. */
typedef struct Candidates {
    uint64_t ids[GPUS_MAX];
    uint32_t count;
} Candidates;

/* A launcher may show each rank its own card, under the same name. */
static Candidates list_candidates(const LocalGpus *local) {
    Candidates candidates = {.count = local->count};

    for (uint32_t i = 0; i < local->count; i++) {
        const Gpu *gpu = local->gpus[i].gpu;
        candidates.ids[i] =
            hash_string(machine_id_query(), gpu->bus_id[0] ? gpu->bus_id : gpu->name);
    }
    return candidates;
}

static bool is_among(uint64_t id, const uint64_t *ids, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        if (ids[i] == id) return true;
    return false;
}

/* Ranks choose in order. Gives this one's choice, or its count if none is left. */
static uint32_t choose_in_turn(const Candidates *all, uint32_t own_rank) {
    uint64_t taken[CREW_MAX];
    uint32_t taken_count = 0;
    uint32_t choice = 0;

    for (const Candidates *each = all; each <= all + own_rank; each++) {
        choice = 0;
        while (choice < each->count && is_among(each->ids[choice], taken, taken_count)) choice++;
        if (choice < each->count) taken[taken_count++] = each->ids[choice];
    }
    return choice;
}

bool muster_gpus(World *world, const char *choice, LocalGpus *own, Error *err) {
    LocalGpus listed;
    if (!world_agree(world, local_gpus_list(&listed, choice, err), err)) return false;

    Candidates candidates = list_candidates(&listed);
    Candidates all[CREW_MAX];
    world_exchange(world, &candidates, sizeof candidates, all);

    uint32_t index = choose_in_turn(all, world->rank);
    *own = (LocalGpus){.uses_cpu = true, .idle_driver_bytes = listed.idle_driver_bytes};
    bool has_device = listed.uses_cpu;

    if (index < listed.count) {
        *own = (LocalGpus){.gpus = {listed.gpus[index]}, .count = 1};
        has_device = own->gpus->gpu->ops->open(own->gpus->gpu, err);
    } else if (!has_device) {
        error_set(err, ERROR_USAGE,
                  "earlier ranks have every device of --device %s; name one for each rank on a "
                  "machine",
                  choice);
    } else if (listed.count > 0) {
        own->idle_driver_bytes = DRIVER_BYTES;
    }
    return world_agree(world, has_device, err);
}

void muster_crew(World *world, const Supply *own, Crew *crew) {
    const LocalGpu *gpu = own->local->count > 0 ? own->local->gpus : NULL;
    RankSupply offered = rank_supply(own, gpu);

    *crew = (Crew){.count = world->count, .link_layout = relay_layout};
    world_exchange(world, &offered, sizeof offered, crew->supplies);

    for (uint32_t rank = 0; rank < world->count; rank++)
        crew_seat(crew, rank, rank == world->rank && gpu ? gpu->gpu : NULL);
}

size_t muster_least(World *world, size_t own) {
    size_t all[CREW_MAX];
    world_exchange(world, &own, sizeof own, all);

    for (uint32_t rank = 0; rank < world->count; rank++) own = min_size(own, all[rank]);
    return own;
}

/* Not of its JSON, as a model may have another path on each machine. */
static uint64_t plan_digest(const Plan *plan) {
    const StageSpec *whole = &plan->models[0].whole;
    EngineSizes sizes = whole->sizes;
    uint64_t choices[] = {
        sizes.max_model_len,    sizes.kv_tokens,  sizes.max_num_seqs,  sizes.max_num_batched_tokens,
        sizes.forgets_prefixes, sizes.speculates, whole->cache_is_fp8, whole->requantized,
        whole->share_count,     plan->fits,
    };

    uint64_t digest = hash_bytes(0, choices, sizeof choices);
    for (const PlannedDevice *on = plan->devices; on < plan->devices + plan->device_count; on++) {
        digest = hash_bytes(digest, on->layers, sizeof on->layers);
        digest = hash_bytes(digest, &on->demand.bytes, PART_RUNTIME * sizeof *on->demand.bytes);
    }
    return digest;
}

bool muster_plans(World *world, const Plan *plan, Error *err) {
    return check_same(world, plan_digest(plan), "another plan",
                      "give every rank the same model and flags", err);
}

bool muster_checkpoints(World *world, Checkpoint *checkpoint, Error *err) {
    Fingerprint stamp = {0};
    if (!world_agree(world, checkpoint_stamp(checkpoint, &stamp, err), err)) return false;

    uint64_t place = hash_string(machine_id_query(), checkpoint_folder(checkpoint));
    if (find_odd_one(world, hash_bytes(place, &stamp, sizeof stamp)) == 0) return true;

    Fingerprint fingerprint = {0};
    return world_agree(world, checkpoint_fingerprint(checkpoint, &fingerprint, err), err) &&
           check_same(world, hash_bytes(0, &fingerprint, sizeof fingerprint), "other weights",
                      "copy the same checkpoint to each machine", err);
}
