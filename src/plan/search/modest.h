/* modest.h: how much of a host a model takes when --memory does not say. */
#ifndef SNUG_PLAN_SEARCH_MODEST_H
#define SNUG_PLAN_SEARCH_MODEST_H

#include "plan/search/problem.h"

Ceiling modest_ceiling(const Problem *problem, uint32_t model);

#endif
