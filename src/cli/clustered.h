/* clustered.h: snug serve --cluster, the head of machines that join and leave. */
#ifndef SNUG_CLI_CLUSTERED_H
#define SNUG_CLI_CLUSTERED_H

#include "cli/options.h"

bool clustered_serve(const Options *options, Error *err);

#endif
