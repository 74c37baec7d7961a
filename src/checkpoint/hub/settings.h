/* settings.h: the environment, read as huggingface_hub reads it. */
#ifndef SNUG_CHECKPOINT_HUB_SETTINGS_H
#define SNUG_CHECKPOINT_HUB_SETTINGS_H

#include "base/file.h"
#include "checkpoint/hub/url.h"

typedef struct HubSettings {
    Path cache;
    const char *offline_variable; /* The one that forbids the network, or NULL. */

    /* The rest is read only when the network is allowed. */
    Path endpoint; /* With no slash at its end. */
    Origin origin;
    char token[2048]; /* Empty without one. */
    Path token_source;
    const char *certificates; /* NULL for the system's. */
    double metadata_seconds;  /* How long a server may stay silent. */
    double download_seconds;
} HubSettings;

bool hub_settings_read(HubSettings *settings, Error *err);

#endif
