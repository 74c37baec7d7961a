#include "plan/search/place.h"

#include <math.h>

/* Halvings of the fill level: finer than a layer is of any device. */
#define LEVEL_STEPS 16

/* What a GPU is worth in a pipeline: more than any CPU. */
#define THREADS_PER_GPU 4096

typedef struct Filling {
    const Problem *problem;
    Placement *placement;
    Margin margin;
    double level; /* The share of each limit that may be used. Over 1, nothing fits. */

    /* For a lone model: the least that each group must reach for the rest to hold what is left.
     * With these, groups take their fair share of layers, and not all that they can. */
    const uint32_t *least_ends;
    bool is_fair_by_time; /* And not by memory. */
} Filling;

static size_t limit_of(const Device *device, Margin margin) {
    return margin == MARGIN_SAFE ? device->safe_bytes : device->limit_bytes;
}

void place_share(const Problem *problem, Load *loads, uint32_t group, uint32_t rank,
                 const Footprint *stage) {
    uint32_t index = group_device(&problem->groups, group, rank);
    const Device *device = &problem->hardware.devices[index];
    load_add(&loads[index], &loads[device->host], stage, device_is_gpu(device), rank == 0);
}

/* As large as any rank's. */
static Footprint measure(const Problem *problem, uint32_t model, const StageSpec *whole,
                         uint32_t group, LayerRange layers) {
    const Device *device = &problem->hardware.devices[group_device(&problem->groups, group, 0)];
    StageSpec spec = stage_on(*whole, device, layers);

    return weighings_measure(problem->weighings, &problem->subjects[model], &spec,
                             problem->groups.count > 1);
}

/* CPUs are slow, so beside them GPUs are filled whatever the level. */
static double group_level(const Filling *filling, uint32_t group) {
    const Groups *groups = &filling->problem->groups;
    bool comes_before_cpus = group < groups->gpu_count && groups->gpu_count < groups->count;
    return comes_before_cpus && filling->level < 1 ? 1 : filling->level;
}

static bool group_holds(const Filling *filling, uint32_t group, const Footprint *stage) {
    const Problem *problem = filling->problem;

    for (uint32_t rank = 0; rank < problem->groups.size; rank++) {
        uint32_t index = group_device(&problem->groups, group, rank);
        const Device *device = &problem->hardware.devices[index];

        Load load = filling->placement->loads[index];
        Load elsewhere = {0};
        load_add(&load, device->host == index ? &load : &elsewhere, stage, device_is_gpu(device),
                 rank == 0);

        size_t limit = max_size(limit_of(device, filling->margin), 1);
        size_t total = load_demand(&load, problem->process_bytes).total;
        if ((double)total > group_level(filling, group) * (double)limit) return false;
    }
    return true;
}

/* The longest range from `first` that the group holds, ending from `low` to `high`; else `low`. */
static uint32_t furthest_end(const Filling *filling, uint32_t model, const StageSpec *whole,
                             uint32_t group, uint32_t first, uint32_t low, uint32_t high) {
    while (low < high) {
        uint32_t end = high - (high - low) / 2;
        Footprint stage = measure(filling->problem, model, whole, group, (LayerRange){first, end});

        if (group_holds(filling, group, &stage))
            low = end;
        else
            high = end - 1;
    }
    return low;
}

/* Among several models, one that a single group can hold is not cut up. */
static uint32_t first_group(const Filling *filling, uint32_t model, const StageSpec *whole) {
    const Problem *problem = filling->problem;
    const Groups *groups = &problem->groups;
    if (problem->model_count == 1 || problem->flags.pipeline_parallel) return 0;

    for (uint32_t i = 0; i < (groups->gpu_count ? groups->gpu_count : groups->count); i++) {
        Footprint stage = measure(problem, model, whole, i, whole->layers);
        if (group_holds(filling, i, &stage)) return i;
    }
    return 0;
}

/* By memory, of the layers from `first`. */
static uint32_t fair_end(const Filling *filling, uint32_t group, uint32_t first, uint32_t end) {
    const Problem *problem = filling->problem;
    double memory = 1;
    for (uint32_t i = group; i < problem->groups.count; i++)
        memory += (double)group_limit(&problem->groups, &problem->hardware, i);

    double share = (double)group_limit(&problem->groups, &problem->hardware, group) / memory;
    return max_u32(first + (uint32_t)lround(share * (end - first)), filling->least_ends[group]);
}

/* A stand-in for the time of a step: the products for a token, the head's among them. */
static double work_of(const Problem *problem, const StageSpec *whole, uint32_t group,
                      LayerRange layers) {
    return (double)measure(problem, 0, whole, group, layers).products;
}

static double speed_of(const Problem *problem, uint32_t group) {
    const Device *device = &problem->hardware.devices[group_device(&problem->groups, group, 0)];
    return device_is_gpu(device) ? THREADS_PER_GPU : device->thread_count;
}

/* Of the layers from `first`, those whose work is nearest to the group's part of it all. */
static uint32_t timely_end(const Filling *filling, const StageSpec *whole, uint32_t group,
                           uint32_t first) {
    const Problem *problem = filling->problem;
    double speed = 0;
    for (uint32_t i = group; i < problem->groups.count; i++) speed += speed_of(problem, i);

    double work = work_of(problem, whole, group, (LayerRange){first, whole->layers.end});
    double left = work * speed_of(problem, group) / speed;
    uint32_t end = first;

    for (; end < whole->layers.end; end++) {
        double layer = work_of(problem, whole, group, (LayerRange){end, end + 1});
        if (layer / 2 > left) break;
        left -= layer;
    }
    return max_u32(end, filling->least_ends[group]);
}

/* Always places every layer, as the last group takes what is left. False if it is over the level.
 */
static bool spread_model(const Filling *filling, uint32_t model) {
    const Problem *problem = filling->problem;
    StageSpec whole = problem_whole(problem, model);
    uint32_t end = whole.layers.end;
    LayerRange range = {0, 0};
    bool is_held = true;

    for (uint32_t group = first_group(filling, model, &whole); range.end < end; group++) {
        /* With --pp, every group gets a layer. */
        uint32_t later_groups = problem->groups.count - 1 - group;
        uint32_t least = problem->flags.pipeline_parallel ? 1 : 0;
        uint32_t low = later_groups == 0 ? end : range.end + least;
        uint32_t high = end - least * later_groups;
        if (filling->is_fair_by_time)
            high = min_u32(high, timely_end(filling, &whole, group, range.end));
        else if (filling->least_ends)
            high = min_u32(high, fair_end(filling, group, range.end, end));

        range.first = range.end;
        range.end = furthest_end(filling, model, &whole, group, range.first, low, high);
        if (range.first == range.end) continue;

        Footprint stage = measure(problem, model, &whole, group, range);
        is_held = is_held && group_holds(filling, group, &stage);
        for (uint32_t rank = 0; rank < problem->groups.size; rank++)
            place_share(problem, filling->placement->loads, group, rank, &stage);
        filling->placement->ranges[model][group] = range;
    }
    return is_held;
}

typedef bool Spread(const Filling *filling, uint32_t model);

/* Runs `spread` at the lowest level where it succeeds, up to the filling's own, and gives that
 * level. */
static double spread_lowest(Filling filling, Spread *spread, uint32_t model) {
    const Placement before = *filling.placement;
    double low = 0;
    double high = filling.level;

    for (int step = 0; step < LEVEL_STEPS; step++) {
        filling.level = (low + high) / 2;
        *(spread(&filling, model) ? &high : &low) = filling.level;
        *filling.placement = before;
    }

    filling.level = high;
    spread(&filling, model);
    return high;
}

/* From the model at `first` in the order, on a placement that holds those before it. */
static bool spread_models(const Filling *filling, uint32_t first) {
    const Problem *problem = filling->problem;
    uint32_t last = problem->model_count - 1;
    bool is_held = true;

    /* With --pp every model needs a share of every group, so none may fill the first ones. */
    for (uint32_t i = first; i < last; i++) {
        if (problem->flags.pipeline_parallel > 1)
            spread_lowest(*filling, spread_model, problem->order[i]);
        else
            is_held &= spread_model(filling, problem->order[i]);
    }
    return spread_model(filling, problem->order[last]) && is_held;
}

/* Hosts too, which are not asked while layers are placed. */
static bool spread_within_limits(const Filling *filling, uint32_t first) {
    const Problem *problem = filling->problem;
    if (!spread_models(filling, first)) return false;

    for (uint32_t i = 0; i < problem->hardware.device_count; i++)
        if (load_demand(&filling->placement->loads[i], problem->process_bytes).total >
            limit_of(&problem->hardware.devices[i], filling->margin))
            return false;
    return true;
}

bool place_fits(const Problem *problem, Margin margin) {
    Placement placement = {0};
    return spread_within_limits(&(Filling){problem, &placement, margin, .level = 1}, 0);
}

/* Fills the groups from the last to the first, on an empty placement. */
static void find_least_ends(const Filling *filling, uint32_t *ends) {
    const Problem *problem = filling->problem;
    StageSpec whole = problem_whole(problem, 0);
    uint32_t first = whole.layers.end;

    for (uint32_t group = problem->groups.count; group-- > 0;) {
        ends[group] = first;

        for (; first > 0; first--) {
            Footprint stage =
                measure(problem, 0, &whole, group, (LayerRange){first - 1, ends[group]});
            if (!group_holds(filling, group, &stage)) break;
        }
    }
}

/* Filling in turn leaves all the slack to the last device. This shares it, at the same level. */
static void share_slack(Filling filling, Spread *spread) {
    const Groups *groups = &filling.problem->groups;
    bool is_mixed = groups->gpu_count > 0 && groups->gpu_count < groups->count;
    if (filling.problem->model_count > 1 || groups->count == 1 || is_mixed) return;

    Placement *kept = filling.placement;
    Placement fairer = {0};
    uint32_t ends[DEVICES_MAX];

    filling.placement = &fairer;
    find_least_ends(&filling, ends);
    filling.least_ends = ends;
    if (spread(&filling, 0)) *kept = fairer;
}

void place_evenly(const Problem *problem, Placement *placement) {
    Filling filling = {problem, placement, MARGIN_NONE, .level = 1};
    bool fits = place_fits(problem, MARGIN_NONE);

    *placement = (Placement){0};
    while (!fits && !spread_models(&filling, 0)) {
        filling.level *= 2;
        *placement = (Placement){0};
    }

    *placement = (Placement){0};
    Spread *spread = fits ? spread_within_limits : spread_models;
    filling.level = spread_lowest(filling, spread, 0);
    share_slack(filling, spread);

    /* Ranks work at once, so the slowest sets the pace. */
    if (fits && problem->hardware.rank_count > 0)
        share_slack((Filling){problem, placement, MARGIN_SAFE, .level = 1, .is_fair_by_time = true},
                    spread);
}
