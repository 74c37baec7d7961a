/* internal.h: what the files that make up a checkpoint share. */
#ifndef SNUG_CHECKPOINT_INTERNAL_H
#define SNUG_CHECKPOINT_INTERNAL_H

#include "checkpoint/carried.h"
#include "checkpoint/model_files.h"

struct Checkpoint {
    ModelFiles files;

    /* It has one or the other. */
    Source *source;
    Carrier carrier;
};

#endif
