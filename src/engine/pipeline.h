/* pipeline.h: a model's stages in the order of their layers, wherever each of them runs.
 * Steps, and what stages pass on, are plain data in host memory, so they can cross a wire. */
#ifndef SNUG_ENGINE_PIPELINE_H
#define SNUG_ENGINE_PIPELINE_H

#include "engine/step.h"

typedef enum PassedBuffer {
    PASSED_HIDDEN,
    PASSED_SELECTION, /* The positions that sparse attention sees, until a layer chooses anew. */
    PASSED_COUNT,
} PassedBuffer;

/* A packed row for each token of the step. */
typedef struct PassedRows {
    const float *values; /* NULL for a buffer that the next stage does not need. */
    uint32_t columns;
} PassedRows;

/* Lasts until the stage that gave it is next collected from. */
typedef struct StageOutput {
    PassedRows buffers[PASSED_COUNT];
    const SampleResult *results; /* From the last stage. They follow step->samples. */
} StageOutput;

/* The first member of each kind of stage. It has one step in flight at a time. */
typedef struct PipelineStage PipelineStage;
struct PipelineStage {
    /* `before` is NULL for the first stage, and is not used after the call. */
    void (*submit)(PipelineStage *stage, const Step *step, const StageOutput *before);
    StageOutput (*collect)(PipelineStage *stage, const Step *step);
    PipelineStage *next;
};

void pipeline_append(PipelineStage *first, PipelineStage *stage);

/* Two calls, so that a step can be in flight. */
void pipeline_submit(PipelineStage *first, const Step *step);
const SampleResult *pipeline_collect(PipelineStage *first, const Step *step);

#endif
