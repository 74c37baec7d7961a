/* Mixtral: Mistral with experts in every layer. */
#include "model/families/moe.h"

bool mixtral_read_shape(const Checkpoint *checkpoint, Shape *shape, Error *err) {
    const json_t *config = checkpoint_config(checkpoint);
    DenseDefaults defaults = {
        .context = 131072, .kv_head_count = 8, .rope_theta = 1e6F, .norm_epsilon = 1e-5F};
    uint32_t window = 0;
    if (!dense_read_shape(config, defaults, shape, err) ||
        !dense_read_window(config, 0, &window, err))
        return false;

    for (uint32_t i = 0; i < shape->layer_count; i++) {
        shape->layers[i].window = window;
        shape->layers[i].ffn = &experts_block;
    }

    shape->experts = (ExpertShape){
        .naming = EXPERTS_MIXTRAL,
        .routing = {.expert_count = 8, .chosen_count = 2, .normalizes = true},
        .width = shape->ffn_width,
    };
    return experts_read_softmax(config, &shape->experts, err);
}
