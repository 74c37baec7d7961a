/* hub.h: the Hugging Face Hub, or a mirror of it, as a source of files. */
#ifndef SNUG_CHECKPOINT_HUB_HUB_H
#define SNUG_CHECKPOINT_HUB_HUB_H

#include "checkpoint/hub/name.h"
#include "checkpoint/source.h"

/* Whether a source holds a whole model. Only a format can tell. */
typedef struct CompleteCheck {
    bool (*passes)(const void *context, Source *source, Error *err);
    const void *context;
} CompleteCheck;

/* For a `model` that hub_name_matches. When the Hub is forbidden or fails and the cache has a
 * complete copy, the source is that copy's folder. */
Source *hub_source_open(const char *model, CompleteCheck is_complete, Error *err);

#endif
