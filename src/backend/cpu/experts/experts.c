#include "backend/cpu/ops.h"

OpScratch experts_scratch(const OpBounds *bounds) {
    (void)bounds;
    return (OpScratch){0};
}

const ExpertOps cpu_experts_ops = {0};
