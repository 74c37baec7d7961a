/* gpu.h: how a GPU holds a model: in ggml's types, without linking ggml.
 * It has only the layout ops, so any build can plan for any card, and none can run on it. */
#ifndef SNUG_BACKEND_GPU_GPU_H
#define SNUG_BACKEND_GPU_GPU_H

#include "backend/backend.h"

/* Has no state, and lasts for the whole program. */
Backend *gpu_layout_backend(void);

#endif
