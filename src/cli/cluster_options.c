#include "cli/cluster_options.h"

#include <stdlib.h>

/* Fewer, as people choose them, are within reach of guessing. */
#define SAFE_PASSPHRASE_BYTES 20

#define ONE_DEVICE "a worker lends one device, so run a snug join --device NAME for each other"

const char *cluster_key_given(const Options *options) {
    const char *variable = getenv(CLUSTER_KEY_VARIABLE);
    if (options->cluster_key) return options->cluster_key;
    return variable && *variable ? variable : NULL;
}

/* Not one from a --config file, where another flag may share its text. */
static void hide_typed(const Options *options, const char *value) {
    for (size_t i = 0; i < FLAGS_MAX; i++)
        if (options->typed[i] == value) memset((char *)value, '*', strlen(value));
}

bool cluster_key_take(const Options *options, ClusterKey *key, Error *err) {
    Text text = text_of(cluster_key_given(options));
    if (!cluster_key_parse(text, key, err)) return false;

    if (text_trim_blanks(text).length < SAFE_PASSPHRASE_BYTES)
        log_warning("anyone who hears the cluster's traffic can guess at its key, and this one is "
                    "short; let the head make one, or use %d random characters",
                    SAFE_PASSPHRASE_BYTES);

    hide_typed(options, text.data);
    return true;
}

bool cluster_check_device(const Options *options, const LocalGpus *gpus, Error *err) {
    if (strchr(options->device, ',')) return usage_error(err, "--device: name one; " ONE_DEVICE);

    if (gpus->count > 1) log_info("taking %s; " ONE_DEVICE, gpus->gpus[0].gpu->name);
    return true;
}
