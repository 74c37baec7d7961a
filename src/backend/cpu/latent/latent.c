#include "backend/cpu/ops.h"

OpScratch latent_scratch(const OpBounds *bounds) {
    (void)bounds;
    return (OpScratch){0};
}

const LatentOps cpu_latent_ops = {0};
