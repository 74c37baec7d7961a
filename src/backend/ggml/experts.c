/* Routing and experts, all on the device. */
#include <math.h>

#include "backend/ggml/ops.h"

/* Keeps scores that have all come to zero from being divided by it. */
#define SUM_FLOOR 1e-20F

typedef struct MixJob {
    Tensor out;
    const MixtureRows *rows;
    const Mixture *mixture;
} MixJob;

/* The columns of each row that `indices` name, as [1, chosen, rows]. */
static Node pick(Tile *tile, Node rows, Node indices) {
    Node singles = ggml_reshape_3d(tile->nodes, rows, 1, rows->ne[0], rows->ne[1]);
    return ggml_get_rows(tile->nodes, singles, indices);
}

static Node drop_weak_groups(Tile *tile, Routing routing, Node keys) {
    struct ggml_context *nodes = tile->nodes;
    int64_t size = routing.expert_count / routing.group_count;
    int64_t rows = keys->ne[1];

    Node members = ggml_reshape_2d(nodes, keys, size, routing.group_count * rows);
    Node best = pick(tile, members, ggml_argsort_top_k(nodes, members, 2));
    Node strengths =
        ggml_sum_rows(nodes, ggml_reshape_3d(nodes, best, 2, routing.group_count, rows));

    strengths = ggml_reshape_2d(nodes, strengths, routing.group_count, rows);
    Node kept = ggml_argsort_top_k(nodes, strengths, (int)routing.kept_group_count);

    Node groups = ggml_reshape_3d(nodes, keys, size, routing.group_count, rows);
    Node strong = ggml_get_rows(nodes, groups, kept);
    groups = ggml_set_rows(nodes, ggml_fill(nodes, groups, -INFINITY), strong, kept);
    return ggml_reshape_2d(nodes, groups, routing.expert_count, rows);
}

/* [chosen, rows] and [1, chosen, rows]. */
typedef struct Route {
    Node experts;
    Node weights;
} Route;

/* Kernels take as many different experts for each row. So the held ones that a row chose are made
 * up to that number with others, which weigh nothing. */
static Route among_held(Tile *tile, const Mixture *mixture, Route chosen, Node scores) {
    struct ggml_context *nodes = tile->nodes;
    uint32_t count = min_u32(mixture->routing.chosen_count, mixture->held_count);

    Node zeros =
        ggml_fill(nodes, ggml_reshape_3d(nodes, scores, 1, scores->ne[0], scores->ne[1]), 0);
    Node all =
        ggml_reshape(nodes, ggml_set_rows(nodes, zeros, chosen.weights, chosen.experts), scores);
    Node held = node_columns(tile, all, mixture->first_held, mixture->held_count);

    Node experts = ggml_argsort_top_k(nodes, held, (int)count);
    return (Route){experts, pick(tile, held, experts)};
}

static Route route(Tile *tile, const Mixture *mixture, Node logits) {
    struct ggml_context *nodes = tile->nodes;
    Routing routing = mixture->routing;

    Node scores = routing.is_sigmoid ? ggml_sigmoid(nodes, logits) : ggml_soft_max(nodes, logits);
    Node keys = logits;
    if (routing.is_sigmoid) keys = ggml_add(nodes, scores, node_vector(tile, mixture->choice_bias));
    if (routing.is_sigmoid && routing.kept_group_count < routing.group_count)
        keys = drop_weak_groups(tile, routing, keys);

    Node experts = ggml_argsort_top_k(nodes, keys, (int)routing.chosen_count);
    Node weights = pick(tile, scores, experts);

    if (routing.normalizes) {
        Node rows = ggml_reshape_2d(nodes, weights, routing.chosen_count, logits->ne[1]);
        Node sums = ggml_scale_bias(nodes, ggml_sum_rows(nodes, rows), 1, SUM_FLOOR);
        weights = ggml_reshape(nodes, ggml_div(nodes, rows, sums), weights);
    }

    Route chosen = {experts, weights};
    if (mixture->held_count < routing.expert_count)
        chosen = among_held(tile, mixture, chosen, scores);
    if (routing.scale != 1) chosen.weights = ggml_scale(nodes, chosen.weights, routing.scale);
    return chosen;
}

static Node activate(Tile *tile, Clamp clamp, Node gate_up) {
    if (clamp.limit == 0) return ggml_swiglu(tile->nodes, gate_up);

    size_t width = (size_t)gate_up->ne[0] / 2;
    Node gates = node_columns(tile, gate_up, 0, width);
    Node ups = node_columns(tile, gate_up, width, width);
    return ggml_swiglu_oai(tile->nodes, gates, ups, clamp.alpha, clamp.limit);
}

static Node run_expert(Tile *tile, const Expert *expert, Clamp clamp, Node in, Node experts) {
    Node activated = activate(tile, clamp, node_product(tile, &expert->gate_up, in, experts));
    return node_product(tile, &expert->down, activated, experts);
}

static Node shared_output(Tile *tile, const MixJob *job, Node in) {
    const Mixture *mixture = job->mixture;
    Node out = run_expert(tile, &mixture->shared, mixture->clamp, in, NULL);
    if (!tensor_exists(job->rows->shared_logit)) return out;

    Node weights = ggml_sigmoid(tile->nodes, node_rows(tile, job->rows->shared_logit));
    return ggml_mul(tile->nodes, out, weights);
}

/* Gives the number of terms. */
static uint32_t routed_terms(Tile *tile, const MixJob *job, Node in, Node *terms) {
    const Mixture *mixture = job->mixture;
    struct ggml_context *nodes = tile->nodes;
    Route chosen = route(tile, mixture, node_rows(tile, job->rows->logits));

    /* The first expert's tensors are those of the whole stack. */
    Node spread = ggml_reshape_3d(nodes, in, in->ne[0], 1, in->ne[1]);
    Node outputs = run_expert(tile, &mixture->experts[0], mixture->clamp, spread, chosen.experts);
    outputs = ggml_mul(nodes, outputs, chosen.weights);

    uint32_t count = (uint32_t)chosen.experts->ne[0];
    for (uint32_t i = 0; i < count; i++)
        terms[i] =
            ggml_view_2d(nodes, outputs, in->ne[0], in->ne[1], outputs->nb[2], i * outputs->nb[1]);
    return count;
}

static void build_mixture(Tile *tile, const void *context) {
    const MixJob *job = context;
    const Mixture *mixture = job->mixture;
    Node in = node_rows(tile, job->rows->in);

    /* The terms are made first, as a back end fuses only additions that follow each other. */
    Node terms[EXPERTS_CHOSEN_MAX + 1];
    uint32_t count = mixture->held_count > 0 ? routed_terms(tile, job, in, terms) : 0;
    if (tensor_exists(mixture->shared.down.weight)) terms[count++] = shared_output(tile, job, in);

    Node sum = node_rows(tile, job->out);
    for (uint32_t i = 0; i < count; i++) sum = ggml_add(tile->nodes, sum, terms[i]);
    node_store(tile, job->out, sum);
}

static void mix_add(Backend *backend, Tensor out, const MixtureRows *rows, const Mixture *mixture) {
    CHECK(mixture->held_count == 0 ||
          mixture->experts[0].down.weight.stack_count == mixture->held_count);
    graph_record(backend, "the experts", (Rows){0, out.rows}, build_mixture,
                 &(MixJob){out, rows, mixture});
}

const ExpertOps gpu_experts_ops = {mix_add};
