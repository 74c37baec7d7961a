/* pipeline.h: a model's stages in the order of their layers, wherever each of them runs.
 * Steps, and what stages pass on, are plain data in host memory, so they can cross a wire. */
#ifndef SNUG_ENGINE_PIPELINE_H
#define SNUG_ENGINE_PIPELINE_H

#include "engine/step.h"

/* All that an engine sees of its stages; the first member of each kind of pipeline. Both calls come
 * from the engine's thread, with no lock held. Every stage runs steps in the order of submission.
 *
 * A pipeline is lost when a stage's cache is, whether or not a step is in flight. From then on
 * `submit` drops its steps, until one `collect` has reported the loss. The engine then gives up the
 * other steps in flight, without collecting them, and assumes nothing of any cache. Call
 * engine_suspend first, unless the pipeline is whole again by then. */
typedef struct Pipeline Pipeline;
struct Pipeline {
    /* The step is complete, masks too. It and all that it points to stay as they are until it is
     * collected or given up. The call may compute the first stage. */
    void (*submit)(Pipeline *pipeline, const Step *step);

    /* Waits for `step`, the oldest in flight, and not for ever: engine_stop waits for it. NULL
     * reports a loss, so a step with no samples needs some other pointer. The results follow
     * step->samples, and last until the next call. */
    const SampleResult *(*collect)(Pipeline *pipeline, const Step *step);
};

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

/* Stages in this process, run one after another. Its depth is 1, and it is never lost. */
typedef struct LocalPipeline {
    Pipeline pipeline;
    PipelineStage *first;
} LocalPipeline;

LocalPipeline local_pipeline(PipelineStage *first);

#endif
