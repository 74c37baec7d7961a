/* planned.h: the start that plan, serve, run and bench share: from models' names to their plan. */
#ifndef SNUG_CLI_PLANNED_H
#define SNUG_CLI_PLANNED_H

#include "cli/options.h"
#include "cli/plan_view.h"
#include "plan/instance.h"

typedef struct Planned {
    Subject *subjects;
    uint32_t subject_count;
    LocalGpus gpus;
    Crew *crew; /* On the heap, where the plan is for ranks; else NULL. */
    Plan plan;
    const char *names[MODELS_MAX]; /* For clients. */
    Buffer json;
} Planned;

/* Succeeds whether or not the models fit. For any command but `plan`, first refuses what can only
 * be planned. With --tp or --pp it is for ranks on this machine, unless only one process would do.
 * Close it either way. */
bool planned_open(Planned *planned, const Options *options, Error *err);

/* Likewise, once the ranks have failed to start for the reason given. */
bool planned_open_alone(Planned *planned, const Options *options, const Error *no_ranks,
                        Error *err);

/* The steps of opening, for a rank that fills in `gpus` and `crew` between them. */
bool planned_begin(Planned *planned, const Options *options, Error *err);
Supply planned_supply(Planned *planned);
bool planned_make(Planned *planned, const Options *options, PlanFlags given, Error *err);

/* Prints the plan: with --json to standard output, and otherwise to `table`. Then refuses, with no
 * further message, one that does not fit. */
bool planned_show(const Planned *planned, const Options *options, FILE *table, Error *err);

/* Carries out a plan that fits. If its memory has gone meanwhile, plans for what is left, and shows
 * that. */
bool planned_load(Planned *planned, const Options *options, Progress progress, Instance *instance,
                  Error *err);

void planned_close(Planned *planned);

#endif
