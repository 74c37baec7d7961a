/* plan_view.h: a plan for people: a table, a bar, and the verdict. */
#ifndef SNUG_CLI_PLAN_VIEW_H
#define SNUG_CLI_PLAN_VIEW_H

#include <stdio.h>

#include "plan/plan.h"

/* `command` is the one that remedies are shown with. Colours on a terminal, unless NO_COLOR. */
void plan_view_print(FILE *out, const Plan *plan, const char *command);

#endif
