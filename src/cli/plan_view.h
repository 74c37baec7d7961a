/* plan_view.h: a plan for people: a table, a bar, and the verdict. */
#ifndef SNUG_CLI_PLAN_VIEW_H
#define SNUG_CLI_PLAN_VIEW_H

#include <stdio.h>

#include "cli/options.h"

/* Remedies keep the command and other flags of `options`.
 * Colours on a terminal, unless NO_COLOR. */
void plan_view_print(FILE *out, const Plan *plan, const Options *options);

#endif
