/* DeepSeek-V3, which R1 and V3.1 are too. */
#include "model/families/latent.h"

bool deepseek_read_shape(const Checkpoint *checkpoint, Shape *shape, Error *err) {
    const json_t *config = checkpoint_config(checkpoint);
    DenseDefaults defaults = {.context = 4096, .rope_theta = 1e4F};

    shape->latent = (LatentShape){
        .sizes = {.rank = 512, .key_dim = 128, .rope_dim = 64, .value_dim = 128},
        .query_rank = 1536,
        .interleaves = !json_is_null(json_object_get(config, "rope_interleave")),
    };
    shape->experts = (ExpertShape){
        .routing = {.expert_count = 256,
                    .chosen_count = 8,
                    .normalizes = true,
                    .scale = 2.5F,
                    .group_count = 8,
                    .kept_group_count = 4},
        .width = 2048,
    };

    return latent_read_shape(config, defaults, shape, err) &&
           json_read_bool(config, "rope_interleave", &shape->latent.interleaves, err);
}
