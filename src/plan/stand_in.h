/* stand_in.h: a plain transformer that stands in for a model of an unknown family, in estimates. */
#ifndef SNUG_PLAN_STAND_IN_H
#define SNUG_PLAN_STAND_IN_H

#include "model/shape.h"

/* From the keys that most configs have. False when there is not even a count of layers. */
bool stand_in_read(const json_t *config, Shape *shape);

#endif
