/* weighing.h: stages measured quickly.
 * Laying out weights walks every tensor, and they do not depend on a plan's sizes. So each layer's
 * are laid out once for each way of holding them, and a range's are added up. */
#ifndef SNUG_PLAN_SEARCH_WEIGHING_H
#define SNUG_PLAN_SEARCH_WEIGHING_H

#include "plan/subject.h"

typedef struct Weighing Weighing;

/* Zero when empty. */
typedef struct Weighings {
    Weighing *first;
} Weighings;

/* Never below what subject_measure gives, and above it only by alignment. With `may_split` false
 * the range is the whole model, and they are equal. Faults in the tensors go unreported. */
Footprint weighings_measure(Weighings *weighings, const Subject *subject, const StageSpec *spec,
                            bool may_split);

void weighings_free(Weighings *weighings);

#endif
