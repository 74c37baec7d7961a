/* loaded.h: for the commands that write text with a model on their own thread. */
#ifndef SNUG_CLI_LOADED_H
#define SNUG_CLI_LOADED_H

#include "cli/options.h"
#include "plan/instance.h"

typedef bool LoadedWork(void *context, const Instance *instance, const Plan *plan, Error *err);

/* Plans, loads, does `work` and closes. The plan is shown only if it does not fit. */
bool loaded_run(const Options *options, LoadedWork *work, void *context, Error *err);

#endif
