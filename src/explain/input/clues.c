#include "explain/input/clues.h"

#define ANY LAUNCH_ENGINE_UNKNOWN
#define VLLM LAUNCH_VLLM
#define SGLANG LAUNCH_SGLANG
#define PARALLAX LAUNCH_PARALLAX
#define TUTEL LAUNCH_TUTEL

#define NONE LAUNCH_STAGE_NONE
#define STARTUP_FREE LAUNCH_STAGE_STARTUP_FREE
#define WEIGHTS LAUNCH_STAGE_WEIGHTS
#define LOAD_PEAK LAUNCH_STAGE_LOAD_PEAK
#define KV LAUNCH_STAGE_KV
#define GRAPHS LAUNCH_STAGE_GRAPHS
#define RUNTIME LAUNCH_STAGE_RUNTIME

/* Where one phrase starts another, the longer comes first. */
static const Clue CLUES[] = {
    /* PyTorch and CUDA. Version 2.1 misspelt "capacity". */
    {"CUDA out of memory. Tried to allocate $", CLUE_FAILURE, ANY, NONE, {VALUE_ASKED}},
    {"HIP out of memory. Tried to allocate $", CLUE_FAILURE, ANY, NONE, {VALUE_ASKED}},
    {"CUDA out of memory occurred when warming up", CLUE_FAILURE, VLLM, GRAPHS, {0}},
    {"CUDA out of memory", CLUE_FAILURE, ANY, NONE, {0}},
    {"CUDA error: out of memory", CLUE_FAILURE, ANY, NONE, {0}},
    {"CUDA Error: out of memory", CLUE_FAILURE, ANY, NONE, {0}},
    {"Triton Error [CUDA]: out of memory", CLUE_FAILURE, ANY, NONE, {0}},
    {"Cuda failure *out of memory", CLUE_FAILURE, ANY, NONE, {0}},
    {"CUBLAS_STATUS_ALLOC_FAILED", CLUE_FAILURE, ANY, NONE, {0}},
    {"NVML_SUCCESS == r INTERNAL ASSERT FAILED", CLUE_FAILURE, ANY, NONE, {0}},
    {"has a total capac*ty of $ of which $ is free",
     CLUE_ALLOCATION,
     ANY,
     NONE,
     {VALUE_CARD, VALUE_FREE}},
    {"Of the allocated memory $ is allocated", CLUE_ALLOCATION, ANY, NONE, {VALUE_ALLOCATED}},
    {"; $ total capacity; $ already allocated; $ free",
     CLUE_ALLOCATION,
     ANY,
     NONE,
     {VALUE_CARD, VALUE_ALLOCATED, VALUE_FREE}},

    /* Frames of a traceback. The innermost comes last, and so decides. */
    {", in load_model", CLUE_PROGRESS, ANY, WEIGHTS, {0}},
    {", in create_weights", CLUE_PROGRESS, ANY, WEIGHTS, {0}},
    {", in process_weights_after_loading", CLUE_PROGRESS, ANY, LOAD_PEAK, {0}},
    {", in load_weights", CLUE_PROGRESS, ANY, LOAD_PEAK, {0}},
    {", in determine_available_memory", CLUE_PROGRESS, ANY, KV, {0}},
    {", in determine_num_available_blocks", CLUE_PROGRESS, ANY, KV, {0}},
    {", in profile_run", CLUE_PROGRESS, ANY, KV, {0}},
    {", in initialize_kv_cache", CLUE_PROGRESS, ANY, KV, {0}},
    {", in _allocate_kv_cache", CLUE_PROGRESS, ANY, KV, {0}},
    {", in init_memory_pool", CLUE_PROGRESS, ANY, KV, {0}},
    {", in compile_or_warm_up_model", CLUE_PROGRESS, ANY, GRAPHS, {0}},
    {", in capture", CLUE_PROGRESS, ANY, GRAPHS, {0}},
    {", in init_cuda_graphs", CLUE_PROGRESS, ANY, GRAPHS, {0}},
    {", in init_device_graphs", CLUE_PROGRESS, ANY, GRAPHS, {0}},
    {", in build_cugraph", CLUE_PROGRESS, TUTEL, GRAPHS, {0}},
    {", in _process_engine_step", CLUE_PROGRESS, VLLM, RUNTIME, {0}},
    {", in run_batch", CLUE_PROGRESS, SGLANG, RUNTIME, {0}},
    {"Application startup complete", CLUE_READY, ANY, NONE, {0}},

    /* vLLM */
    {"vLLM API server version @", CLUE_BANNER, VLLM, NONE, {VALUE_VERSION}},
    {"█ version @", CLUE_BANNER, VLLM, NONE, {VALUE_VERSION}},
    {"non-default args: {", CLUE_GIVEN_ARGUMENTS, VLLM, NONE, {0}},
    {"args: Namespace(", CLUE_ALL_ARGUMENTS, VLLM, NONE, {0}},
    {"LLM engine (@*) with config:", CLUE_CONFIG, VLLM, NONE, {VALUE_VERSION}},
    {"LLM engine with config:", CLUE_CONFIG, VLLM, NONE, {0}},
    {"Free memory on device *($/$) on startup is less than desired GPU memory utilization",
     CLUE_FAILURE,
     VLLM,
     STARTUP_FREE,
     {VALUE_START_FREE, VALUE_CARD}},
    {"Free memory on device ($/$) on startup.",
     CLUE_PROGRESS,
     VLLM,
     NONE,
     {VALUE_START_FREE, VALUE_CARD}},
    {"init memory snapshot: *free_memory=$, total_memory=$",
     CLUE_PROGRESS,
     VLLM,
     NONE,
     {VALUE_START_FREE, VALUE_CARD}},
    {"total_gpu_memory ($)", CLUE_PROGRESS, VLLM, NONE, {VALUE_CARD}},
    {"total_gpu_memory=$", CLUE_PROGRESS, VLLM, NONE, {VALUE_CARD}},
    {"Starting to load model", CLUE_PROGRESS, VLLM, WEIGHTS, {0}},
    {"Loading weights took", CLUE_PROGRESS, VLLM, LOAD_PEAK, {0}},
    {"Model loading took $", CLUE_PROGRESS, VLLM, KV, {VALUE_WEIGHTS}},
    {"Loading model weights took $", CLUE_PROGRESS, VLLM, KV, {VALUE_WEIGHTS}},
    {"Available KV cache memory: $", CLUE_PROGRESS, VLLM, NONE, {VALUE_POOL}},
    {"No available memory for the cache blocks", CLUE_FAILURE, VLLM, KV, {VALUE_POOL_IS_EMPTY}},
    {"To serve at least one request with the model*s max seq len (#), ($ KV cache is needed, which "
     "is larger than the available KV cache memory ($)",
     CLUE_FAILURE,
     VLLM,
     KV,
     {VALUE_CONTEXT, VALUE_IGNORED, VALUE_POOL}},
    {"To serve at least one request", CLUE_FAILURE, VLLM, KV, {0}},
    {"The model's max seq len (#) is larger than the maximum number of tokens that can be stored "
     "in KV cache (#)",
     CLUE_FAILURE,
     VLLM,
     KV,
     {VALUE_CONTEXT, VALUE_POOL_TOKENS}},
    {"Capturing CUDA graph", CLUE_PROGRESS, VLLM, GRAPHS, {0}},
    {"Capturing cudagraphs", CLUE_PROGRESS, VLLM, GRAPHS, {0}},
    {"INFO #-# #:#:*.py:", CLUE_PROGRESS, VLLM, NONE, {0}},
    {"ERROR #-# #:#:*.py:", CLUE_PROGRESS, VLLM, NONE, {0}},
    {"(APIServer pid=", CLUE_PROGRESS, VLLM, NONE, {0}},
    {"(EngineCore", CLUE_PROGRESS, VLLM, NONE, {0}},
    {"vllm/model_executor/", CLUE_PROGRESS, VLLM, NONE, {0}},
    {"vllm/entrypoints/", CLUE_PROGRESS, VLLM, NONE, {0}},
    {"vllm/engine/", CLUE_PROGRESS, VLLM, NONE, {0}},
    {"vllm/v1/", CLUE_PROGRESS, VLLM, NONE, {0}},
    {"vLLM Version: @", CLUE_INSTALLED_VERSION, VLLM, NONE, {0}},
    {"vllm==@", CLUE_INSTALLED_VERSION, VLLM, NONE, {0}},

    /* SGLang */
    {"server_args=ServerArgs(", CLUE_ALL_ARGUMENTS, SGLANG, NONE, {0}},
    {"Load weight begin. avail mem=$", CLUE_PROGRESS, SGLANG, WEIGHTS, {VALUE_START_FREE}},
    {"load weight begin", CLUE_PROGRESS, SGLANG, WEIGHTS, {0}},
    {"Load weight end. *mem usage=$", CLUE_PROGRESS, SGLANG, KV, {VALUE_WEIGHTS}},
    {"Load weight end", CLUE_PROGRESS, SGLANG, KV, {0}},
    {"load weight end", CLUE_PROGRESS, SGLANG, KV, {0}},
    {"The memory capacity is unbalanced", CLUE_FAILURE, SGLANG, STARTUP_FREE, {0}},
    {"Not enough memory. Please try to increase --mem-fraction-static",
     CLUE_FAILURE,
     SGLANG,
     KV,
     {0}},
    {"Memory pool end", CLUE_PROGRESS, SGLANG, GRAPHS, {0}},
    {"Capture cuda graph", CLUE_PROGRESS, SGLANG, GRAPHS, {0}},
    {"The server is fired up and ready to roll", CLUE_READY, SGLANG, NONE, {0}},
    {"Prefill out of memory. Try to lower your batch size", CLUE_FAILURE, SGLANG, RUNTIME, {0}},
    {"Decode out of memory. Try to lower your batch size", CLUE_FAILURE, SGLANG, RUNTIME, {0}},
    {":# TP#]", CLUE_PROGRESS, SGLANG, NONE, {0}},
    {"sglang/srt/", CLUE_PROGRESS, SGLANG, NONE, {0}},
    {"sglang: @", CLUE_INSTALLED_VERSION, SGLANG, NONE, {0}},
    {"sglang==@", CLUE_INSTALLED_VERSION, SGLANG, NONE, {0}},

    /* Parallax */
    {"Join scheduler response: {", CLUE_ASSIGNMENT, PARALLAX, NONE, {0}},
    {"'start_layer': #, 'end_layer': #",
     CLUE_PROGRESS,
     PARALLAX,
     NONE,
     {VALUE_FIRST_LAYER, VALUE_END_LAYER}},
    {"parallax/server/", CLUE_PROGRESS, PARALLAX, NONE, {0}},
    {"parallax/sglang/", CLUE_PROGRESS, PARALLAX, NONE, {0}},

    /* Tutel */
    {"Loading expert weights -", CLUE_PROGRESS, TUTEL, WEIGHTS, {0}},
    {"CUDA graph initialized for bsz", CLUE_PROGRESS, TUTEL, GRAPHS, {0}},
    {"llm_moe_tutel.py", CLUE_PROGRESS, TUTEL, NONE, {0}},
};

_Static_assert(COUNT(CLUES) < CLUES_MAX, "a clue's number must fit in a byte");

void clues_index(ClueIndex *index) {
    memset(index->first, CLUES_MAX, sizeof index->first);

    for (size_t i = COUNT(CLUES); i-- > 0;) {
        uint8_t *first = &index->first[(uint8_t)CLUES[i].phrase[0]];
        index->next[i] = *first;
        *first = (uint8_t)i;
    }
}

const Clue *clues_match(const ClueIndex *index, const char *at, PhraseMatch *match) {
    for (uint8_t i = index->first[(uint8_t)*at]; i != CLUES_MAX; i = index->next[i])
        if (phrase_match(CLUES[i].phrase, at, match)) return &CLUES[i];
    return NULL;
}
