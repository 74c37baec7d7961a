/* experts.h: the feed-forward of every mixture-of-experts family.
 * A family fills in an ExpertShape and names experts_block as the `ffn` of its sparse layers. */
#ifndef SNUG_MODEL_BLOCKS_EXPERTS_H
#define SNUG_MODEL_BLOCKS_EXPERTS_H

#include "backend/ops/experts.h"
#include "base/json.h"

/* Where a layer's tensors are. The first two also take transformers 5's stacked tensors,
 * mlp.experts.gate_up_proj and down_proj, when the checkpoint has them. */
typedef enum ExpertNaming {
    EXPERTS_IN_MLP,  /* mlp.gate, and mlp.experts.N.gate_proj, up_proj and down_proj. */
    EXPERTS_MIXTRAL, /* block_sparse_moe.gate, and block_sparse_moe.experts.N.w1, w3 and w2. */
    EXPERTS_GPT_OSS, /* mlp.router, and stacks that interleave gates. All have biases. */
} ExpertNaming;

typedef struct ExpertShape {
    ExpertNaming naming;
    Routing routing; /* Sigmoids come with mlp.gate.e_score_correction_bias. */
    Clamp clamp;
    uint32_t width; /* Inside one routed expert. */

    uint32_t shared_width; /* Of mlp.shared_experts, all together; 0 for none. */
    bool gates_shared;     /* It is mlp.shared_expert, weighed by mlp.shared_expert_gate. */
} ExpertShape;

extern const struct Block experts_block;

/* These read a config over the family's defaults, which `experts` comes in with. */

/* Softmax routing: "num_experts" (or "num_local_experts") and "num_experts_per_tok". */
bool experts_read_softmax(const json_t *config, ExpertShape *experts, Error *err);

/* DeepSeek-V3's routing: "n_routed_experts", "num_experts_per_tok", "n_group", "topk_group",
 * "norm_topk_prob", "routed_scaling_factor", "moe_intermediate_size" and "n_shared_experts" (1 if
 * left out). Refuses any other "scoring_func" or "topk_method". */
bool experts_read_sigmoid(const json_t *config, ExpertShape *experts, Error *err);

#endif
