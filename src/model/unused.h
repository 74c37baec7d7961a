/* unused.h: the stored tensors that snug never runs: vision towers and speculation layers.
 * No layout names them, so they are never loaded. This is what keeps them from being downloaded. */
#ifndef SNUG_MODEL_UNUSED_H
#define SNUG_MODEL_UNUSED_H

#include "base/json.h"

/* For checkpoint_open_except. Nothing is unused in a family that snug does not know. */
bool tensor_is_unused(const json_t *config, const char *name);

/* Narrower: a layer past the last counts only if the config says that it is for speculation. */
bool tensor_is_declared_unused(const json_t *config, const char *name);

#endif
