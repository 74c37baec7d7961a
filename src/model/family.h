/* family.h: a model family is a way to read a config into a Shape, which names each layer's blocks.
 */
#ifndef SNUG_MODEL_FAMILY_H
#define SNUG_MODEL_FAMILY_H

#include "model/shape.h"

struct Family {
    const char *model_type;
    const char *architectures[2];
    bool (*read_shape)(const Checkpoint *checkpoint, Shape *shape, Error *err);
};

/* Each ends with a family that has no name. */
extern const Family llama_families[];
extern const Family qwen_families[];
extern const Family moe_families[];
extern const Family latent_families[];
extern const Family hybrid_families[];

/* NULL, with an error that names it, for a family that snug does not run. */
const Family *family_find(const json_t *config, Error *err);

#endif
