#include "cli/cluster_options.h"

#include <stdlib.h>

#define ONE_DEVICE "a worker lends one device, so run a snug join --device NAME for each other"

const char *cluster_key_given(const Options *options) {
    const char *variable = getenv(CLUSTER_KEY_VARIABLE);
    if (options->cluster_key) return options->cluster_key;
    return variable && *variable ? variable : NULL;
}

bool cluster_check_device(const Options *options, const LocalGpus *gpus, Error *err) {
    if (strchr(options->device, ',')) return usage_error(err, "--device: name one; " ONE_DEVICE);

    if (gpus->count > 1) log_info("taking %s; " ONE_DEVICE, gpus->gpus[0].gpu->name);
    return true;
}
