/* moe.h: the families that have Llama's attention and a mixture of experts. */
#ifndef SNUG_MODEL_FAMILIES_MOE_H
#define SNUG_MODEL_FAMILIES_MOE_H

#include "model/families/dense.h"

bool gpt_oss_read_shape(const Checkpoint *checkpoint, Shape *shape, Error *err);
bool mixtral_read_shape(const Checkpoint *checkpoint, Shape *shape, Error *err);
bool qwen3_moe_read_shape(const Checkpoint *checkpoint, Shape *shape, Error *err);

#endif
