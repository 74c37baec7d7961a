/* cluster_options.h: what snug serve --cluster and snug join both read from their options. */
#ifndef SNUG_CLI_CLUSTER_OPTIONS_H
#define SNUG_CLI_CLUSTER_OPTIONS_H

#include "cli/options.h"
#include "cluster/access/key.h"

#define CLUSTER_KEY_VARIABLE "SNUG_CLUSTER_KEY"

/* From the flag, or else the variable. NULL where neither has one. */
const char *cluster_key_given(const Options *options);

/* Reads that key, once: it then blots the flag's value out of the process list. */
bool cluster_key_take(const Options *options, ClusterKey *key, Error *err);

/* A worker lends one device. Refuses several that were named, and says which of auto's it takes. */
bool cluster_check_device(const Options *options, const LocalGpus *gpus, Error *err);

#endif
