/* subject.h: a model to be planned. */
#ifndef SNUG_PLAN_SUBJECT_H
#define SNUG_PLAN_SUBJECT_H

#include "plan/flags.h"
#include "plan/layout.h"

typedef struct Subject {
    const char *name; /* As the user gave it. */
    Checkpoint *checkpoint;
    Shape shape;

    /* Of a family that snug does not run. Its shape is a stand-in, and `refusal` names it. */
    bool is_foreign;
    Error refusal;
} Subject;

/* Reads the config and the tensor headers. Close it either way. */
bool subject_open(Subject *subject, const char *name, Error *err);
void subject_close(Subject *subject);

/* Refuses, by name, a family or a format that can be planned and not run. */
bool subject_check_runs(const Subject *subject, Error *err);

static inline bool subject_has_headers(const Subject *subject) {
    return checkpoint_tensor_count(subject->checkpoint) > 0;
}

/* layout_measure, but a foreign model's weights are an even share of its files. */
bool subject_measure(const Subject *subject, const StageSpec *spec, Footprint *footprint,
                     Error *err);

#endif
