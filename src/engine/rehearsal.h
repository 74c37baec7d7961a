/* rehearsal.h: puts a stage on a GPU through the largest steps that the scheduler can build. */
#ifndef SNUG_ENGINE_REHEARSAL_H
#define SNUG_ENGINE_REHEARSAL_H

#include "engine/stage.h"

/* A dry run finds the ops that the device lacks or has no room for, and needs no device memory. A
 * rehearsal brings ggml's own pools to their peak, and leaves rubbish in the caches. */
bool rehearsal_run(const Stage *stage, EngineSizes sizes, GpuMode mode, Error *err);

#endif
