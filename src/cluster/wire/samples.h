/* samples.h: the part of a step that only the last stage takes. For step.c. */
#ifndef SNUG_CLUSTER_WIRE_SAMPLES_H
#define SNUG_CLUSTER_WIRE_SAMPLES_H

#include "cluster/wire/step.h"

/* A span is of one request, so its samples share their settings, mask and tokens. */
typedef struct SampleInbox {
    Sample *samples;
    Sampling *samplings; /* These four have a row for each span. */
    TokenScore *biases;
    uint64_t *masks;
    uint32_t *tokens;
} SampleInbox;

SampleInbox sample_inbox_layout(Arena *arena, WireModel model);

size_t wire_samples_bytes_max(WireModel model);
void wire_put_samples(WireWriter *writer, WireModel model, const Step *step);

/* Adds them to a step whose batch was checked. */
bool wire_get_samples(WireReader *reader, WireModel model, const SampleInbox *inbox, Step *step,
                      Error *err);

#endif
