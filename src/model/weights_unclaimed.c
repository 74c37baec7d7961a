/* Stored tensors that no layout names, which are a sign that the config is another model's. */
#include "model/unused.h"
#include "model/weights_stored.h"

/* Enough to tell a head that was trained apart from a copy of the embedding. */
#define SAMPLE_BYTES 4096

/* snug computes its own rotary frequencies, and scales neither activations nor the cache. */
static const char *const harmless_endings[] = {
    ".inv_freq", ".input_scale", ".input_scale_ub", ".input_global_scale", ".activation_scale",
    ".q_scale",  ".k_scale",     ".v_scale",        ".kv_scale",           ".prob_scale",
};

/* A checkpoint may store a tied head twice. If the two differ, transformers unties them. */
static bool is_unlike_embedding(const Weights *weights, const StoredTensor *head) {
    Name name = name_join(weights->shape->prefix, "embed_tokens.weight");
    const StoredTensor *embedding = checkpoint_find(weights->checkpoint, name.text);
    if (!embedding || embedding->dtype != head->dtype || embedding->bytes != head->bytes)
        return false;

    size_t bytes = min_size(SAMPLE_BYTES, head->bytes);
    uint8_t of_head[SAMPLE_BYTES];
    uint8_t of_embedding[SAMPLE_BYTES];
    Error ignored;

    return checkpoint_read(weights->checkpoint, head, 0, bytes, of_head, &ignored) &&
           checkpoint_read(weights->checkpoint, embedding, 0, bytes, of_embedding, &ignored) &&
           memcmp(of_head, of_embedding, bytes) != 0;
}

static bool is_harmless(const Weights *weights, const StoredTensor *tensor) {
    Text name = text_of(tensor->name);

    if (tensor->bytes == 0) return true;
    if (text_is(name, ROPE_DIVISORS_NAME) || text_ends_with(name, text_of(KEYS_PART)) ||
        text_ends_with(name, text_of(VALUES_PART)))
        return true; /* Read, though not as weights of their own. */

    if (text_is(name, "lm_head.weight"))
        return weights->shape->embeds || !is_unlike_embedding(weights, tensor);

    for (size_t i = 0; i < COUNT(harmless_endings); i++)
        if (text_ends_with(name, text_of(harmless_endings[i]))) return true;

    return tensor_is_declared_unused(checkpoint_config(weights->checkpoint), tensor->name);
}

static void mark_claimed(const Weights *weights, bool *is_claimed) {
    for (const WeightSource *source = weights->first; source; source = source->next) {
        StoredParts parts = source->parts;
        const StoredTensor *tensors[] = {parts.values, parts.group_scales, parts.scales};

        for (size_t i = 0; i < COUNT(tensors); i++)
            if (tensors[i])
                is_claimed[checkpoint_tensor_index(weights->checkpoint, tensors[i])] = true;
    }
}

void weights_warn_of_unclaimed(const Weights *weights, Arena scratch) {
    size_t tensor_count = checkpoint_tensor_count(weights->checkpoint);
    bool *is_claimed = arena_try_take(&scratch, tensor_count, sizeof *is_claimed);
    if (!is_claimed) return; /* Millions of tensors: not worth planning memory for. */

    memset(is_claimed, 0, tensor_count * sizeof *is_claimed);
    mark_claimed(weights, is_claimed);

    const char *first = NULL;
    size_t count = 0;

    for (size_t i = 0; i < tensor_count; i++) {
        const StoredTensor *tensor = checkpoint_tensor_at(weights->checkpoint, i);
        if (is_claimed[i] || is_harmless(weights, tensor)) continue;

        if (!first) first = tensor->name;
        count++;
    }

    if (first)
        log_warning("the model runs without %zu of its stored tensors, starting with '%s'; check "
                    "that %s belongs to these weights",
                    count, first, checkpoint_config_name(weights->checkpoint));
}
