/* family.h: what each model family supplies: its config, its layers' tensors, its forward pass. */
#ifndef SNUG_MODEL_FAMILY_H
#define SNUG_MODEL_FAMILY_H

#include "model/model.h"

struct Family {
    const char *model_type;
    const char *architecture;

    bool (*read_shape)(const json_t *config, Shape *shape, Error *err);

    /* Lays out the layers in model->layers, and widens `bounds` to what they need.
     * Returns the family's own state, or NULL while measuring. */
    void *(*layout)(const Model *model, const ModelLayout *layout, OpBounds *bounds);

    /* Takes `hidden` through those layers, in place. */
    void (*forward)(const Model *model, Tensor hidden, const Batch *batch);
};

extern const Family family_llama;
extern const Family family_mistral;
extern const Family family_smollm3;
extern const Family family_qwen2;
extern const Family family_qwen3;

#endif
