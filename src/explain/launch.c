#include "explain/launch.h"

#include <string.h>

#include "base/scan.h"

const LaunchFlag *launch_flag(const Launch *launch, const char *names) {
    for (size_t i = launch->flag_count; i > 0; i--)
        if (text_is_listed(text_of(launch->flags[i - 1].name), names)) return &launch->flags[i - 1];
    return NULL;
}

const char *launch_engine_name(LaunchEngine engine) {
    static const char *const NAMES[] = {
        [LAUNCH_VLLM] = "vllm",
        [LAUNCH_SGLANG] = "sglang",
        [LAUNCH_PARALLAX] = "parallax",
        [LAUNCH_TUTEL] = "tutel",
    };
    return NAMES[engine];
}

const char *launch_stage_name(LaunchStage stage) {
    static const char *const NAMES[] = {
        [LAUNCH_STAGE_STARTUP_FREE] = "startup-free",
        [LAUNCH_STAGE_WEIGHTS] = "weights",
        [LAUNCH_STAGE_LOAD_PEAK] = "load-peak",
        [LAUNCH_STAGE_KV] = "kv",
        [LAUNCH_STAGE_GRAPHS] = "graphs",
        [LAUNCH_STAGE_RUNTIME] = "runtime",
    };
    return NAMES[stage];
}
