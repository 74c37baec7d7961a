/* own_ranks.h: the ranks that --tp and --pp ask snug serve to start on this machine. */
#ifndef SNUG_CLI_OWN_RANKS_H
#define SNUG_CLI_OWN_RANKS_H

#include "cli/options.h"
#include "plan/hardware/crew.h"

/* What they would have of `supply`. NULL, with the reason, where they cannot be had. Free it. */
Crew *own_ranks_crew(const Options *options, const Supply *supply, Error *err);

#endif
