/* name.h: org/name[:tag][@revision]. A name that parses is safe inside a path. */
#ifndef SNUG_CHECKPOINT_HUB_NAME_H
#define SNUG_CHECKPOINT_HUB_NAME_H

#include "base/error.h"

#define HUB_WORD_MAX 96

typedef struct HubName {
    char owner[HUB_WORD_MAX + 1];
    char model[HUB_WORD_MAX + 1];
    char revision[256];
    char tag[256]; /* Picks a GGUF file. Empty for none. */
} HubName;

/* Whether `text` is meant as a Hub name rather than a path, be its revision good or bad. */
bool hub_name_matches(const char *text);

/* For a text that matches. */
bool hub_name_parse(const char *text, HubName *name, Error *err);

#endif
