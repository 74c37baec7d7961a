/* conversions.h: what a plan holds in another type than the one stored or asked for. */
#ifndef SNUG_PLAN_CONVERSIONS_H
#define SNUG_PLAN_CONVERSIONS_H

#include "plan/plan.h"

/* Once the model's layers are placed. */
void conversions_list(Plan *plan, uint32_t model);

#endif
