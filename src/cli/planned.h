/* planned.h: the start that plan, serve, run and bench share: from a model's name to its plan. */
#ifndef SNUG_CLI_PLANNED_H
#define SNUG_CLI_PLANNED_H

#include "cli/options.h"
#include "cli/plan_view.h"

typedef struct Planned {
    Checkpoint *checkpoint;
    Shape shape;
    Plan plan;
    const char *name; /* For clients. */
    Buffer json;
} Planned;

/* Succeeds whether or not the model fits. Close it either way. */
bool planned_open(Planned *planned, const Options *options, Error *err);

/* Prints the plan: with --json to standard output, and otherwise to `table`. Then refuses, with no
 * further message, one that does not fit. */
bool planned_show(const Planned *planned, const Options *options, FILE *table, Error *err);

void planned_close(Planned *planned);

#endif
