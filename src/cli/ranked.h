/* ranked.h: snug serve as one of the ranks that a launcher started. */
#ifndef SNUG_CLI_RANKED_H
#define SNUG_CLI_RANKED_H

#include "cli/options.h"

/* Whether what the command line gives rise to is said by another process. */
bool ranked_echoes_another(void);

/* False under no launcher, and without --tp or --pp, where it notes that each is a copy. */
bool ranked_is_launched(const Options *options);

/* A failure is every rank's, and only the first has its message. */
bool ranked_serve(const Options *options, Error *err);

#endif
