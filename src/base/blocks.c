#include "base/blocks.h"

const BlockFormat block_formats[BLOCK_TYPE_COUNT] = {
    [BLOCK_Q8_0] = {"Q8_0", 32, 34},     [BLOCK_Q4_0] = {"Q4_0", 32, 18},
    [BLOCK_Q4_1] = {"Q4_1", 32, 20},     [BLOCK_Q5_0] = {"Q5_0", 32, 22},
    [BLOCK_Q5_1] = {"Q5_1", 32, 24},     [BLOCK_Q2_K] = {"Q2_K", 256, 84},
    [BLOCK_Q3_K] = {"Q3_K", 256, 110},   [BLOCK_Q4_K] = {"Q4_K", 256, 144},
    [BLOCK_Q5_K] = {"Q5_K", 256, 176},   [BLOCK_Q6_K] = {"Q6_K", 256, 210},
    [BLOCK_IQ4_NL] = {"IQ4_NL", 32, 18}, [BLOCK_IQ4_XS] = {"IQ4_XS", 256, 136},
    [BLOCK_MXFP4] = {"MXFP4", 32, 17},
};
