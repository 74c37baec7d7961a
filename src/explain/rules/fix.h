/* fix.h: the search for settings that start even at the worst end of every range. */
#ifndef SNUG_EXPLAIN_RULES_FIX_H
#define SNUG_EXPLAIN_RULES_FIX_H

#include "explain/rules/service.h"

/* Fractions are searched in whole per cent, and kept a little under the whole card. */
#define PERCENT_MAX 95

/* What a fix may give up, from nothing to the most. */
typedef struct Concession {
    double context; /* The longest that stays; 0 for any. */
    size_t trim;    /* How far the batch is cut, under TRIMS. */
} Concession;

#define TRIMS 4

/* Gives the next larger concession, or false after the last. Begin with a zeroed one. */
bool concession_next(Concession *concession, double longest_context);

/* The service's own settings, less what is conceded. */
Setup concession_apply(Concession concession, const Service *service);

/* Whether `trial` starts with a pool of some use. If `on_any_version`, also when it is pasted back
 * without its version. The replay is that of the version given. */
bool trial_starts(const Rank *rank, const Setup *trial, const Card *card, bool on_any_version,
                  Replay *replay);

/* For a service alone on `card`, with a fraction of at most `percent_max`. It changes the fraction
 * first, then the batch, then takes idle GPUs, and shortens the context last. */
Fix fix_find(const Service *service, const Card *card, int percent_max);

#endif
