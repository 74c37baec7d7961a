/* place.h: which layers go on which devices, once the sizes are known. */
#ifndef SNUG_PLAN_SEARCH_PLACE_H
#define SNUG_PLAN_SEARCH_PLACE_H

#include "plan/demand.h"
#include "plan/search/problem.h"

typedef struct Placement {
    LayerRange ranges[MODELS_MAX][DEVICES_MAX]; /* By group; empty for one that is passed over. */
    Load loads[DEVICES_MAX];                    /* By device. */
} Placement;

typedef enum Margin {
    MARGIN_NONE,
    MARGIN_SAFE, /* With room for this machine's supply to drift. */
} Margin;

/* Fills each group in turn, and says whether that stays within every limit. */
bool place_fits(const Problem *problem, Margin margin);

/* Keeps the fullest device as empty as it can be, also where nothing fits. */
void place_evenly(const Problem *problem, Placement *placement);

/* Adds a stage to one rank of a group, and to its host. */
void place_share(const Problem *problem, Load *loads, uint32_t group, uint32_t rank,
                 const Footprint *stage);

#endif
