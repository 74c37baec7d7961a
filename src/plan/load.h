/* load.h: one model's files, read into its layout. */
#ifndef SNUG_PLAN_LOAD_H
#define SNUG_PLAN_LOAD_H

#include "plan/layout.h"

typedef struct LoadOptions {
    const char *name;          /* For clients. */
    const char *chat_template; /* A file to use in place of the model's, or NULL. */
} LoadOptions;

/* All but the weights: the tokenizer, the template and the defaults. Fills `model`. */
bool load_small_files(Layout *layout, ServedModel *model, const StageSpec *spec,
                      const LoadOptions *options, Error *err);

#endif
