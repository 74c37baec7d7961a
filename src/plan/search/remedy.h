/* remedy.h: why a plan does not fit, and changes to its flags that do. */
#ifndef SNUG_PLAN_SEARCH_REMEDY_H
#define SNUG_PLAN_SEARCH_REMEDY_H

#include "plan/plan.h"
#include "plan/search/problem.h"

/* Best first. Each is planned before it is offered. */
void remedies_find(Plan *plan, const Problem *problem);

/* After the remedies. */
void reason_write(Plan *plan);

#endif
