#include <stdlib.h>

#include "checkpoint/internal.h"

Checkpoint *checkpoint_carried(json_t *config, TensorTable *table, Carrier carrier, Error *err) {
    Checkpoint *checkpoint = malloc(sizeof *checkpoint);
    if (!checkpoint) {
        error_set(err, ERROR_NO_ROOM, "no memory is left to open the model");
        return NULL;
    }

    *checkpoint =
        (Checkpoint){.files = {.config = json_incref(config), .table = *table}, .carrier = carrier};
    *table = (TensorTable){0};
    return checkpoint;
}
