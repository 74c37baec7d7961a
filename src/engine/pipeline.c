#include "engine/pipeline.h"

void pipeline_append(PipelineStage *first, PipelineStage *stage) {
    while (first->next) first = first->next;
    first->next = stage;
}

void pipeline_submit(PipelineStage *first, const Step *step) {
    first->submit(first, step, NULL);
}

const SampleResult *pipeline_collect(PipelineStage *first, const Step *step) {
    StageOutput output = first->collect(first, step);

    for (PipelineStage *stage = first->next; stage; stage = stage->next) {
        stage->submit(stage, step, &output);
        output = stage->collect(stage, step);
    }
    return output.results;
}
