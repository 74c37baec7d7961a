#include <stdio.h>

#include "cli/commands.h"
#include "model/unused.h"

/* The cache is shared with other tools, so a model is downloaded whether or not snug can run it. */
static void warn_if_unsupported(const Checkpoint *checkpoint) {
    Shape shape;
    Error problem;
    if (!shape_read(checkpoint, &shape, &problem))
        log_warning("snug cannot run this model: %s", problem.message);
}

bool command_pull(const Options *options, Error *err) {
    Checkpoint *checkpoint = checkpoint_open_except(options->models[0], tensor_is_unused, err);
    if (!checkpoint) return false;

    warn_if_unsupported(checkpoint);
    bool fetched = checkpoint_fetch(checkpoint, (Progress){.report = log_progress}, err);
    const char *file = checkpoint_gguf_name(checkpoint);
    if (fetched)
        printf("%s%s%s\n", checkpoint_folder(checkpoint), file ? "/" : "", file ? file : "");

    checkpoint_close(checkpoint);
    return fetched;
}
