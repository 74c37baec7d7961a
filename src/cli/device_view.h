/* device_view.h: a plan's devices for people: a bar for each, and what the bars are made of. */
#ifndef SNUG_CLI_DEVICE_VIEW_H
#define SNUG_CLI_DEVICE_VIEW_H

#include "cli/terminal.h"
#include "plan/plan.h"

void device_view_print(const Terminal *terminal, const Plan *plan);

#endif
