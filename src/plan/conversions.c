#include "plan/conversions.h"

static bool is_on_a_gpu(const Plan *plan, uint32_t model) {
    for (const PlannedDevice *on = plan->devices; on < plan->devices + plan->device_count; on++)
        if (device_is_gpu(&on->device) && !range_is_empty(on->layers[model])) return true;
    return false;
}

/* The FP4 formats keep their values and their scales. */
static const char *stored_on_a_gpu(Encoding encoding) {
    switch (encoding) {
    case ENCODING_FP8_ROWS:
    case ENCODING_FP8_BLOCKS: return "FP8 weights become Q8_0 on a GPU: 34 bytes for each 32";
    case ENCODING_INT4_GROUPS:
        return "4-bit weights become Q4_0 on a GPU, or Q4_1 with zero points: 18 or 20 bytes for "
               "each 32";
    default: return NULL;
    }
}

static const char *while_loading(BlockType requantized) {
    switch (requantized) {
    case BLOCK_Q8_0:
        return "matrices that are not yet quantized become Q8_0 while loading: 34 bytes for each "
               "32";
    case BLOCK_Q4_0:
        return "matrices that are not yet quantized become Q4_0 while loading, and the vocabulary "
               "Q8_0: 18 and 34 bytes "
               "for each 32";
    default: return NULL;
    }
}

static bool widens_expansions(const StageSpec *whole) {
    return whole->shape->latent.sizes.rank > 0 &&
           (whole->shape->quantization.encoding != ENCODING_PLAIN ||
            whole->requantized != BLOCK_NONE);
}

void conversions_list(Plan *plan, uint32_t model) {
    PlannedModel *planned = &plan->models[model];
    const StageSpec *whole = &planned->whole;
    bool on_a_gpu = is_on_a_gpu(plan, model);

    const char *possible[CONVERSIONS_MAX] = {
        on_a_gpu ? stored_on_a_gpu(whole->shape->quantization.encoding) : NULL,
        while_loading(whole->requantized),
        on_a_gpu && widens_expansions(whole)
            ? "latent attention's kv_b_proj, if quantized, becomes F16 on a GPU"
            : NULL,
        on_a_gpu && whole->cache_is_fp8 ? "the FP8 cache is Q8_0 on a GPU: 34 bytes for each 32"
                                        : NULL,
    };

    size_t count = 0;
    for (size_t i = 0; i < COUNT(possible); i++)
        if (possible[i]) planned->conversions[count++] = possible[i];
}
