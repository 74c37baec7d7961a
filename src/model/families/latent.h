/* latent.h: the families that have DeepSeek's latent attention and experts.
 * Their layers for speculation come after "num_hidden_layers", and so are never named. */
#ifndef SNUG_MODEL_FAMILIES_LATENT_H
#define SNUG_MODEL_FAMILIES_LATENT_H

#include "model/families/dense.h"

/* Reads over the family's defaults, which `shape->latent` and `shape->experts` come in with. */
bool latent_read_shape(const json_t *config, DenseDefaults defaults, Shape *shape, Error *err);

bool deepseek_read_shape(const Checkpoint *checkpoint, Shape *shape, Error *err);
bool glm_read_shape(const Checkpoint *checkpoint, Shape *shape, Error *err);

#endif
