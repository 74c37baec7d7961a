/* chart.h: a cluster as a plan. Machine 0 is the head's. */
#ifndef SNUG_CLUSTER_ELASTIC_HEAD_CHART_H
#define SNUG_CLUSTER_ELASTIC_HEAD_CHART_H

#include "cluster/elastic/head/member.h"
#include "plan/plan.h"

/* It has its own copy of each name, so a plan can be shown while members come and go. */
typedef struct Chart {
    Plan plan;
    Product products[DEVICES_MAX];
    Name devices[DEVICES_MAX];
    Name hosts[DEVICES_MAX];
    Name addresses[DEVICES_MAX];
} Chart;

/* How many of a plan's devices a lender is. */
static inline uint32_t chart_device_count(const Lender *lender) {
    return lender->kind == DEVICE_GPU ? 2 : 1;
}

/* `front` is from head_plan. There are LENDERS_MAX `members`. */
void chart_draw(Chart *chart, const Plan *front, const Member *members);

#endif
