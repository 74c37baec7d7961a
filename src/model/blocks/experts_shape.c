/* The settings of experts that several families spell alike. */
#include "model/shape.h"

static bool read_counts(const json_t *config, const char *key, Routing *routing, Error *err) {
    /* transformers takes either name, and saves whichever its class keeps. */
    if (!json_member(config, key) && json_member(config, "num_local_experts"))
        key = "num_local_experts";

    if (!json_read_u32(config, key, 1, EXPERTS_MAX, &routing->expert_count, err) ||
        !json_read_u32(config, "num_experts_per_tok", 1, EXPERTS_CHOSEN_MAX, &routing->chosen_count,
                       err))
        return false;

    if (routing->chosen_count <= routing->expert_count) return true;
    return fail(err, "'num_experts_per_tok' (%u) must be at most '%s' (%u)", routing->chosen_count,
                key, routing->expert_count);
}

bool experts_read_softmax(const json_t *config, ExpertShape *experts, Error *err) {
    experts->routing.scale = 1;
    return read_counts(config, "num_experts", &experts->routing, err);
}

static bool read_groups(const json_t *config, Routing *routing, Error *err) {
    routing->group_count = max_u32(routing->group_count, 1);
    routing->kept_group_count = max_u32(routing->kept_group_count, 1);
    if (!json_read_u32(config, "n_group", 1, EXPERT_GROUPS_MAX, &routing->group_count, err) ||
        !json_read_u32(config, "topk_group", 1, EXPERT_GROUPS_MAX, &routing->kept_group_count, err))
        return false;

    uint32_t group_size = routing->expert_count / routing->group_count;
    if (routing->expert_count % routing->group_count != 0 || group_size < 2)
        return fail(err, "'n_group' (%u) must divide the %u experts into groups of two or more",
                    routing->group_count, routing->expert_count);
    if (routing->kept_group_count > routing->group_count)
        return fail(err, "'topk_group' (%u) must be at most 'n_group' (%u)",
                    routing->kept_group_count, routing->group_count);
    if (routing->kept_group_count * group_size < routing->chosen_count)
        return fail(err, "'topk_group' (%u) keeps fewer experts than 'num_experts_per_tok' (%u)",
                    routing->kept_group_count, routing->chosen_count);
    return true;
}

static bool read_widths(const json_t *config, ExpertShape *experts, Error *err) {
    uint32_t shared_count = 1;
    if ((experts->width == 0 && !config_require(config, "moe_intermediate_size", err)) ||
        !json_read_u32(config, "moe_intermediate_size", 1, WIDTH_MAX, &experts->width, err) ||
        !json_read_u32(config, "n_shared_experts", 0, WIDTH_MAX / experts->width, &shared_count,
                       err))
        return false;

    experts->shared_width = shared_count * experts->width;
    return true;
}

static bool check_method(const json_t *config, const char *key, const char *known, Error *err) {
    const char *method = known;
    if (!json_read_string(config, key, &method, err)) return false;

    if (strcmp(method, known) == 0) return true;
    return fail(err, "'%s' is '%s', and only '%s' is supported", key, method, known);
}

bool experts_read_sigmoid(const json_t *config, ExpertShape *experts, Error *err) {
    Routing *routing = &experts->routing;
    routing->is_sigmoid = true;

    return check_method(config, "scoring_func", "sigmoid", err) &&
           check_method(config, "topk_method", "noaux_tc", err) &&
           read_counts(config, "n_routed_experts", routing, err) &&
           read_groups(config, routing, err) &&
           json_read_bool(config, "norm_topk_prob", &routing->normalizes, err) &&
           json_read_float(config, "routed_scaling_factor", 1e-6, 1e6, &routing->scale, err) &&
           read_widths(config, experts, err);
}
