/* launch_line.h: flags of ours that mean something else to the engine that a line was written for.
 */
#ifndef SNUG_CLI_LAUNCH_LINE_H
#define SNUG_CLI_LAUNCH_LINE_H

#include "plan/flags.h"
#include "plan/supply.h"

/* Turns a fraction of memory into a size, and logs a line about it. */
bool launch_line_adapt(PlanFlags *flags, const Supply *supply, Error *err);

#endif
