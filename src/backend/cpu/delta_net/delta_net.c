#include "backend/cpu/ops.h"

OpScratch delta_net_scratch(const OpBounds *bounds) {
    (void)bounds;
    return (OpScratch){0};
}

const DeltaNetOps cpu_delta_net_ops = {0};
