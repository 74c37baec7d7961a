#include "model/families/moe.h"

const Family moe_families[] = {
    {"qwen3_moe", {"Qwen3MoeForCausalLM"}, qwen3_moe_read_shape},
    {"mixtral", {"MixtralForCausalLM"}, mixtral_read_shape},
    {"gpt_oss", {"GptOssForCausalLM"}, gpt_oss_read_shape},
    {0},
};
