#include "engine/pipeline.h"

void pipeline_append(PipelineStage *first, PipelineStage *stage) {
    while (first->next) first = first->next;
    first->next = stage;
}

static void submit(Pipeline *pipeline, const Step *step) {
    PipelineStage *first = ((LocalPipeline *)pipeline)->first;
    first->submit(first, step, NULL);
}

static const SampleResult *collect(Pipeline *pipeline, const Step *step) {
    PipelineStage *first = ((LocalPipeline *)pipeline)->first;
    StageOutput output = first->collect(first, step);

    for (PipelineStage *stage = first->next; stage; stage = stage->next) {
        stage->submit(stage, step, &output);
        output = stage->collect(stage, step);
    }
    return output.results;
}

LocalPipeline local_pipeline(PipelineStage *first) {
    return (LocalPipeline){{submit, collect}, first};
}
