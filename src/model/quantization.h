#ifndef SNUG_MODEL_QUANTIZATION_H
#define SNUG_MODEL_QUANTIZATION_H

#include "base/json.h"

typedef struct Quantization {
    const char *unservable; /* The name of a format that can be planned and not run, or NULL. */
} Quantization;

bool quantization_read(const json_t *config, Quantization *quantization, Error *err);

#endif
