/* experts.h: a feed-forward in which each row goes through a few experts out of many. */
#ifndef SNUG_BACKEND_OPS_EXPERTS_H
#define SNUG_BACKEND_OPS_EXPERTS_H

#include "backend/tensor.h"

#define EXPERTS_MAX 4096
#define EXPERTS_CHOSEN_MAX 64
#define EXPERT_GROUPS_MAX 64

/* How a row's logits choose its experts and weigh them. Ties go to the lower index. */
typedef struct Routing {
    uint32_t expert_count;
    uint32_t chosen_count;
    bool is_sigmoid; /* Each score is a sigmoid of its own, and not a share of a softmax. */
    bool normalizes; /* The chosen scores are divided by their sum. */
    float scale;     /* Then they are multiplied by this. */

    /* Consecutive experts form groups, which are ranked by the sum of their best two. Only the
     * kept groups are chosen from. For sigmoids only; equal counts keep every expert. */
    uint32_t group_count;
    uint32_t kept_group_count;
} Routing;

/* With a limit, g = min(gate, limit), u = clamp(up, ±limit), and an expert's activation is
 * g × sigmoid(alpha × g) × (u + 1). Without one it is SwiGLU. */
typedef struct Clamp {
    float limit;
    float alpha;
} Clamp;

typedef struct Expert {
    Linear gate_up;
    Linear down;
} Expert;

typedef struct Mixture {
    Routing routing;
    Tensor choice_bias; /* Added to sigmoids for choosing, and never for weighing. */
    Clamp clamp;

    /* Those that this rank holds, if any. A row's other choices add nothing here. */
    const Expert *experts;
    uint32_t first_held;
    uint32_t held_count;

    Expert shared; /* If there is one, every row goes through it too. */
} Mixture;

typedef struct MixtureRows {
    Tensor in;
    Tensor logits;       /* A column for each expert. */
    Tensor shared_logit; /* If it exists, its sigmoid weighs the shared expert. */

    /* For the op's own use, and as wide as an expert. */
    Tensor activated;        /* `chosen_count` rows for each row of `in`. */
    Tensor shared_activated; /* One for each. */
} MixtureRows;

/* All zero where a stage has no such layer. */
typedef struct ExpertBounds {
    uint32_t inputs;
    uint32_t expert_count;
    uint32_t chosen_count;
} ExpertBounds;

typedef struct ExpertOps {
    /* out += each chosen expert's weighed output, in the order of the experts and the shared one
     * last. The experts that no row chose are not read. */
    void (*mix_add)(Backend *backend, Tensor out, const MixtureRows *rows, const Mixture *mixture);
} ExpertOps;

#endif
