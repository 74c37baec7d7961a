#include "backend/cpu/experts/route.h"

/* Keeps scores that have all come to zero from being divided by it, as in transformers. */
#define SUM_FLOOR 1e-20F

/* The indices of the `wanted` largest keys, largest first. A tie goes to the lower index. */
static void find_largest(const float *keys, uint32_t count, uint32_t wanted, uint32_t *best) {
    CHECK(wanted <= count);

    for (uint32_t i = 0; i < count; i++) {
        uint32_t place = min_u32(i, wanted);

        for (; place > 0 && keys[i] > keys[best[place - 1]]; place--)
            if (place < wanted) best[place] = best[place - 1];
        if (place < wanted) best[place] = i;
    }
}

static void drop_weak_groups(Routing routing, float *keys) {
    uint32_t size = routing.expert_count / routing.group_count;
    float strengths[EXPERT_GROUPS_MAX];

    for (size_t group = 0; group < routing.group_count; group++) {
        const float *members = keys + group * size;
        uint32_t best[2] = {0};

        find_largest(members, size, 2, best);
        strengths[group] = members[best[0]] + members[best[1]];
    }

    uint32_t ranked[EXPERT_GROUPS_MAX] = {0};
    find_largest(strengths, routing.group_count, routing.group_count, ranked);

    for (uint32_t rank = routing.kept_group_count; rank < routing.group_count; rank++)
        for (size_t i = 0; i < size; i++) keys[(size_t)ranked[rank] * size + i] = -INFINITY;
}

/* Both ways to score return the keys to choose by. */
static const float *score_by_sigmoid(const Mixture *mixture, const float *logits,
                                     RouteScratch scratch) {
    Routing routing = mixture->routing;
    const float *bias = mixture->choice_bias.data;

    for (size_t i = 0; i < routing.expert_count; i++) {
        scratch.scores[i] = route_sigmoid(logits[i]);
        scratch.keys[i] = scratch.scores[i] + bias[i];
    }
    if (routing.kept_group_count < routing.group_count) drop_weak_groups(routing, scratch.keys);
    return scratch.keys;
}

static const float *score_by_softmax(const Kernels *kernels, uint32_t count, const float *logits,
                                     float *scores) {
    float sum = kernels->exp_sum(scores, logits, kernels->max(logits, count), 1, count);

    for (size_t i = 0; i < count; i++) scores[i] /= sum;
    return logits;
}

void route_row(const Kernels *kernels, const Mixture *mixture, const float *logits,
               RouteScratch scratch, Choice *choices) {
    Routing routing = mixture->routing;
    const float *keys = routing.is_sigmoid ? score_by_sigmoid(mixture, logits, scratch)
                                           : score_by_softmax(kernels, routing.expert_count, logits,
                                                              scratch.scores);

    uint32_t best[EXPERTS_CHOSEN_MAX] = {0};
    find_largest(keys, routing.expert_count, routing.chosen_count, best);

    float sum = SUM_FLOOR;
    for (size_t i = 0; i < routing.chosen_count; i++) sum += scratch.scores[best[i]];

    float scale = routing.normalizes ? routing.scale / sum : routing.scale;
    for (size_t i = 0; i < routing.chosen_count; i++)
        choices[i] = (Choice){best[i], scratch.scores[best[i]] * scale};
}
