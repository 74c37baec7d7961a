/* together.h: services that share GPUs. Each meets what those before it have taken. */
#ifndef SNUG_EXPLAIN_RULES_TOGETHER_H
#define SNUG_EXPLAIN_RULES_TOGETHER_H

#include "explain/rules/service.h"

typedef struct Group {
    Service *members[LAUNCHES_MAX]; /* In the order in which they start. */
    size_t count;
} Group;

bool services_share_a_gpu(const Service *a, const Service *b);

/* On the fullest GPU of member `index`, where each member before it holds `held` on each of its. */
Range group_held_before(const Group *group, size_t index, const Range *held);

/* Gives every member a fix, and the group the order in which they work; or changes nothing. */
bool group_fix(Group *group);

#endif
