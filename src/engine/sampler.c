#include "engine/sampler.h"

#include <math.h>

#include "base/hash.h"
#include "text/grammar/mask.h"

/* A weight lies in [0, 1], so its bits order as it does and the top two are zero. */
#define WEIGHT_BITS 30
#define DIGIT_BITS 10
#define DIGIT_VALUES (1U << DIGIT_BITS)

/* Colder than this, 1 / temperature would overflow. */
#define GREEDY_BELOW 1e-6F

Sampler sampler_layout(Arena *arena, const Kernels *kernels, uint32_t vocab_size) {
    Sampler sampler = {.kernels = kernels, .vocab_size = vocab_size};
    sampler.weights = arena_take(arena, vocab_size, sizeof *sampler.weights);
    sampler.tokens = arena_take(arena, vocab_size, sizeof *sampler.tokens);
    sampler.histogram = arena_take(arena, DIGIT_VALUES, sizeof *sampler.histogram);
    return sampler;
}

static bool has_penalties(const Sampling *sampling) {
    return sampling->repetition_penalty != 1 || sampling->presence_penalty != 0 ||
           sampling->frequency_penalty != 0;
}

static void apply_penalties(const Sampler *sampler, float *logits, const Sample *sample) {
    const Sampling *sampling = sample->sampling;
    const uint32_t done = UINT32_MAX;
    uint32_t *counts = sampler->tokens;

    for (uint32_t i = 0; i < sample->position; i++) counts[sample->tokens[i]] = 0;
    for (uint32_t i = sample->prompt_count; i < sample->position; i++) counts[sample->tokens[i]]++;

    for (uint32_t i = 0; i < sample->position; i++) {
        uint32_t token = sample->tokens[i];
        if (counts[token] == done) continue;

        float logit = logits[token];
        logit =
            logit > 0 ? logit / sampling->repetition_penalty : logit * sampling->repetition_penalty;
        if (counts[token] > 0)
            logit -=
                sampling->presence_penalty + sampling->frequency_penalty * (float)counts[token];

        logits[token] = logit;
        counts[token] = done;
    }
}

static void apply_mask(const Sampler *sampler, float *logits, const uint64_t *mask) {
    for (uint32_t token = 0; token < sampler->vocab_size; token++)
        if (!mask_has(mask, token)) logits[token] = -INFINITY;
}

/* The logits after biases, penalties and the mask. The originals stay as they are, for logprobs. */
static const float *adjust(const Sampler *sampler, const float *logits, const Sample *sample) {
    const Sampling *sampling = sample->sampling;
    if (sampling->bias_count == 0 && !has_penalties(sampling) && !sample->mask) return logits;

    float *adjusted = sampler->weights;
    memcpy(adjusted, logits, sampler->vocab_size * sizeof *logits);

    for (uint32_t i = 0; i < sampling->bias_count; i++)
        adjusted[sampling->biases[i].token] += sampling->biases[i].value;
    if (has_penalties(sampling)) apply_penalties(sampler, adjusted, sample);
    if (sample->mask) apply_mask(sampler, adjusted, sample->mask);
    return adjusted;
}

/* The largest weight such that it and those above it reach `goal`: in number, or with `by_mass`
 * in their sum. It is found a digit at a time, from the top. */
static float threshold_reaching(const Sampler *sampler, uint32_t count, double goal, bool by_mass) {
    double *histogram = sampler->histogram;
    uint32_t found = 0;

    for (int shift = WEIGHT_BITS - DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        memset(histogram, 0, DIGIT_VALUES * sizeof *histogram);

        for (uint32_t i = 0; i < count; i++) {
            uint32_t leading = float_bits(sampler->weights[i]) >> shift;
            if (leading >> DIGIT_BITS == found)
                histogram[leading % DIGIT_VALUES] += by_mass ? sampler->weights[i] : 1;
        }

        uint32_t digit = DIGIT_VALUES - 1;
        for (; digit > 0 && (histogram[digit] == 0 || histogram[digit] < goal); digit--)
            goal -= histogram[digit];
        found = found << DIGIT_BITS | digit;
    }
    return float_from_bits(found);
}

/* Keeps the candidates that reach `threshold`, in order, and returns how many. */
static uint32_t keep_from(const Sampler *sampler, uint32_t count, float threshold) {
    uint32_t kept = 0;

    for (uint32_t i = 0; i < count; i++) {
        if (sampler->weights[i] < threshold) continue;
        sampler->weights[kept] = sampler->weights[i];
        sampler->tokens[kept++] = sampler->tokens[i];
    }
    return kept;
}

static double total_weight(const Sampler *sampler, uint32_t count) {
    double total = 0;
    for (uint32_t i = 0; i < count; i++) total += sampler->weights[i];
    return total;
}

/* Top-k, top-p and then min-p, as transformers orders them. Ties at a threshold all stay. */
static uint32_t filter(const Sampler *sampler, const Sampling *sampling) {
    uint32_t count = sampler->vocab_size;
    for (uint32_t i = 0; i < count; i++) sampler->tokens[i] = i;

    if (sampling->top_k > 0 && sampling->top_k < count)
        count =
            keep_from(sampler, count, threshold_reaching(sampler, count, sampling->top_k, false));

    if (sampling->top_p < 1) {
        double mass = sampling->top_p * total_weight(sampler, count);
        count = keep_from(sampler, count, threshold_reaching(sampler, count, mass, true));
    }

    /* The likeliest token weighs 1. */
    return sampling->min_p > 0 ? keep_from(sampler, count, sampling->min_p) : count;
}

static uint32_t draw(const Sampler *sampler, uint32_t count, const Sample *sample) {
    uint64_t bits = hash_mix(hash_mix(sample->sampling->seed) + sample->position);
    double point = (double)(bits >> 11) * 0x1p-53 * total_weight(sampler, count);

    double reached = 0;
    for (uint32_t i = 0; i + 1 < count; i++) {
        reached += sampler->weights[i];
        if (reached > point) return sampler->tokens[i];
    }
    return sampler->tokens[count - 1];
}

static uint32_t first_equal(const float *logits, uint32_t count, float value) {
    for (uint32_t token = 0; token < count; token++)
        if (logits[token] == value) return token;
    return 0;
}

static uint32_t choose(const Sampler *sampler, const float *raw_logits, const Sample *sample) {
    const Sampling *sampling = sample->sampling;
    const float *logits = adjust(sampler, raw_logits, sample);
    float best = sampler->kernels->max(logits, sampler->vocab_size);

    if (sampling->temperature < GREEDY_BELOW || sampling->top_k == 1 || !isfinite(best))
        return first_equal(logits, sampler->vocab_size, best);

    sampler->kernels->exp_sum(sampler->weights, logits, best, 1 / sampling->temperature,
                              sampler->vocab_size);
    return draw(sampler, filter(sampler, sampling), sample);
}

/* An insertion sort that nearly every token fails to enter. */
static void find_top(const float *logits, uint32_t vocab_size, TokenScore *top, uint32_t wanted) {
    uint32_t count = 0;

    for (uint32_t token = 0; token < vocab_size && wanted > 0; token++) {
        if (count == wanted && !(logits[token] > top[count - 1].value)) continue;
        if (count < wanted) count++;

        uint32_t at = count - 1;
        for (; at > 0 && logits[token] > top[at - 1].value; at--) top[at] = top[at - 1];
        top[at] = (TokenScore){token, logits[token]};
    }
}

static void score(const Sampler *sampler, const float *logits, uint32_t top_count,
                  SampleResult *result) {
    const Kernels *kernels = sampler->kernels;
    float best = kernels->max(logits, sampler->vocab_size);
    float log_total =
        logf(kernels->exp_sum(sampler->weights, logits, best, 1, sampler->vocab_size));

    result->logprob = logits[result->token] - best - log_total;
    result->top_count = min_u32(top_count, sampler->vocab_size);
    find_top(logits, sampler->vocab_size, result->top, result->top_count);

    for (uint32_t i = 0; i < result->top_count; i++)
        result->top[i].value = result->top[i].value - best - log_total;
}

void sampler_run(const Sampler *sampler, const float *logits, const Sample *sample,
                 SampleResult *result) {
    result->token =
        sample->sampling ? choose(sampler, logits, sample) : sample->tokens[sample->position];
    if (sample->wants_logprobs) score(sampler, logits, sample->top_count, result);
}
