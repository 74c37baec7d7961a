#include "explain/rules/overheads.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define PART_MAX 999
#define VERSION(major, minor, patch) (((major)*1000U + (minor)) * 1000U + (patch))

#define IN(unit, low, expected, high)                                                              \
    { (low) * (double)(unit), (expected) * (double)(unit), (high) * (double)(unit) }

/* Sources:
 *   [vllm]    The released packages 0.8.5, 0.9.0, 0.10.1, 0.16.0, 0.17.0, 0.19.0, 0.20.0 and 0.33.0
 *             to 0.35.0: v1/worker/gpu_worker.py, v1/sample/ops/, engine/arg_utils.py, and
 *             model_executor/layers/fused_moe/oracle/mxfp4.py.
 *   [sglang]  The released packages 0.2.13, 0.4.6, 0.5.5 and 1.0.1: srt/server_args.py,
 *             srt/arg_groups/memory_hook.py and srt/mem_cache/kv_cache_configurator.py.
 *   [llm-d]   The start-up sweeps of llm-d-planner (accuracy/) and llm-d-benchmark.
 *   [logs]    Public start-up logs, among them vLLM's #10517, #23192 and #23278.
 *   [spike]   TensorRT-LLM #16125: 9.3 GiB while repacking gpt-oss-120b on Hopper.
 *   [guess]   An allowance that no measurement backs. */

/* The sampler's warm-up sorts every logit, with 64-bit indices, until a Triton kernel took over.
 * [vllm] for the change, and [llm-d] for the sizes, which agree over four vocabularies. */
#define SORTING_SAMPLER                                                                            \
    { 37, 38.4, 40 }
#define TRITON_SAMPLER                                                                             \
    { 14, 14.9, 16 }

/* From greedy decoding to a sort. [guess] */
#define ANY_SAMPLER                                                                                \
    { 4, 15, 40 }

// clang-format off
static const Era all_eras[] = {
    /* [vllm]; the first, and the start of the free-memory check, from [logs]. */
    {LAUNCH_VLLM, 0, .fraction = 0.90, .sampler_bytes = SORTING_SAMPLER, .prefills_whole = true},
    {LAUNCH_VLLM, VERSION(0, 8, 0), .fraction = 0.90, .sampler_bytes = SORTING_SAMPLER,
     .counts_others = true},
    {LAUNCH_VLLM, VERSION(0, 9, 1), .fraction = 0.90, .sampler_bytes = SORTING_SAMPLER,
     .checks_free = true},
    {LAUNCH_VLLM, VERSION(0, 17, 0), .fraction = 0.90, .sampler_bytes = TRITON_SAMPLER,
     .checks_free = true, .quantizes_by_layer = true, .is_typical = true},
    {LAUNCH_VLLM, VERSION(0, 20, 0), .fraction = 0.92, .sampler_bytes = TRITON_SAMPLER,
     .checks_free = true, .quantizes_by_layer = true, .budgets_graphs = true},
    {LAUNCH_VLLM, VERSION(0, 34, 0), .fraction = 1.00, .sampler_bytes = TRITON_SAMPLER,
     .quantizes_by_layer = true, .budgets_graphs = true, .grows_pool = true},

    /* [sglang]. The first lowers its default as ranks are added. */
    {LAUNCH_SGLANG, 0, .fraction = 0.88, .sampler_bytes = ANY_SAMPLER},
    {LAUNCH_SGLANG, VERSION(0, 5, 0), .sampler_bytes = ANY_SAMPLER, .is_typical = true},

    /* Only their weights are replayed. */
    {.engine = LAUNCH_PARALLAX, .is_typical = true},
    {.engine = LAUNCH_TUTEL, .is_typical = true},
    {.engine = LAUNCH_ENGINE_UNKNOWN, .is_typical = true},
};

const Overheads overheads = {
    .context             = IN(GIB, 0.15, 0.45, 0.65), /* CUDA's own. [logs] [llm-d] */
    .communicator        = IN(GIB, 0.10, 0.60, 1.00), /* NCCL's, before the weights. [llm-d] */
    .unified_host        = IN(GIB, 0.00, 0.50, 1.20), /* Host memory that loading takes. [logs] */
    .vision_encoder      = IN(GIB, 0.30, 1.50, 4.00), /* Its largest input. [guess] */

    .vllm_other          = IN(GIB, 0.02, 0.20, 0.45), /* Outside PyTorch, and rotary tables. [logs] */
    .vllm_other_parallel = IN(GIB, 0.20, 1.00, 2.30), /* The same with several ranks. [llm-d] */
    .vllm_late_workspace = IN(GIB, 0.00, 0.00, 0.40), /* FlashInfer's, after profiling. [vllm] */
    .vllm_dense_graph    = IN(KIB,   50,  300,  450), /* [llm-d] [logs] */
    .vllm_mixture_graph  = IN(KIB,  200,  600, 1000), /* [llm-d] [logs] */

    .sglang_load         = IN(GIB, 0.00, 0.05, 0.30), /* Left behind by loading. [logs] */
    .sglang_workspace    = IN(GIB, 0.40, 0.50, 1.00), /* It reserves 0.5. [sglang] [guess] */
    .sglang_rank         = IN(MIB,   16,   64,  128), /* It reserves 128. [sglang] [guess] */
    .sglang_graph        = IN(MIB,  0.5,    2,    4), /* It reserves 2. [sglang] [guess] */

    .hidden_copies   = {3, 4, 6}, /* Of a step's hidden rows, alive in a feed-forward. [llm-d] [logs] */
    .stranded_logits = {0, 1, 2}, /* F32 copies that find no free block after capture. [llm-d] */
    .repack_layers   = {0, 0, 1}, /* Copies of a layer while a quantized format is repacked. [guess] */
};

/* [vllm] for the padding: Triton's or Marlin's on Hopper, TensorRT-LLM's on B200, and otherwise
 * Marlin's. [spike] for Hopper's peak, and [guess] for the others'. */
static const Mxfp4Kernels hopper    = {{  1,  64}, {128, 128}, {256, 128}, {1, 5.9, 6.5}};
static const Mxfp4Kernels blackwell = {{256, 256}, {256, 256}, {256, 256}, {0, 1, 2}};
static const Mxfp4Kernels marlin    = {{128, 128}, {256, 128}, {256, 128}, {0, 1, 2}};
static const Mxfp4Kernels any_card  = {{  1,  64}, {256, 128}, {256, 256}, {0, 1, 6.5}};
// clang-format on

uint32_t version_parse(const char *text) {
    if (!text) return 0;
    if (*text == 'v') text++;

    uint32_t parts[3] = {0};
    size_t count = 0;

    while (count < COUNT(parts) && isdigit((unsigned char)*text)) {
        char *end = NULL;
        parts[count++] = (uint32_t)min_size(strtoul(text, &end, 10), PART_MAX);
        text = *end == '.' ? end + 1 : "";
    }
    return count >= 2 ? VERSION(parts[0], parts[1], parts[2]) : 0;
}

/* An unknown release may have any era's sizes, but is held to the rules that most releases share.
 * Otherwise nothing could be said of a card that is partly taken. */
static size_t possible_eras(LaunchEngine engine, Era eras[ERAS_MAX]) {
    size_t count = 1;

    for (const Era *era = all_eras; era < all_eras + COUNT(all_eras); era++)
        if (era->engine == engine && !era->grows_pool) eras[era->is_typical ? 0 : count++] = *era;

    for (size_t i = 1; i < count; i++) {
        eras[i].checks_free = eras[0].checks_free;
        eras[i].counts_others = eras[0].counts_others;
    }
    return count;
}

size_t eras_find(LaunchEngine engine, uint32_t version, Era eras[ERAS_MAX]) {
    if (version == 0) return possible_eras(engine, eras);

    for (const Era *era = all_eras; era < all_eras + COUNT(all_eras); era++)
        if (era->engine == engine && era->since <= version) eras[0] = *era;
    return 1;
}

const Mxfp4Kernels *mxfp4_kernels_on(const char *card) {
    if (strcmp(card, "H100") == 0 || strcmp(card, "H200") == 0) return &hopper;
    if (strcmp(card, "B200") == 0) return &blackwell;
    return strcmp(card, "gpu") == 0 ? &any_card : &marlin;
}
