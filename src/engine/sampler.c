#include "engine/sampler.h"

#include <float.h>
#include <math.h>

#include "base/hash.h"
#include "text/grammar/mask.h"

/* A weight lies in [0, 1], so its bits order as it does and the top two are zero. */
#define WEIGHT_BITS 30
#define DIGIT_BITS 10
#define DIGIT_VALUES (1U << DIGIT_BITS)

#define BLOCK_TOKENS 256

/* Colder than this, 1 / temperature would overflow. */
#define GREEDY_BELOW 1e-6F

Sampler sampler_layout(Arena *arena, const Kernels *kernels, uint32_t vocab_size) {
    Sampler sampler = {.kernels = kernels, .vocab_size = vocab_size};
    sampler.weights = arena_take(arena, vocab_size, sizeof *sampler.weights);
    sampler.tokens = arena_take(arena, vocab_size, sizeof *sampler.tokens);
    sampler.histogram = arena_take(arena, DIGIT_VALUES, sizeof *sampler.histogram);

    sampler.block_count = (uint32_t)divide_up(vocab_size, BLOCK_TOKENS);
    sampler.block_bests = arena_take(arena, sampler.block_count, sizeof(float));
    sampler.block_weights = arena_take(arena, sampler.block_count, sizeof(float));
    return sampler;
}

bool sampling_has_penalties(const Sampling *sampling) {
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
    for (uint32_t first = 0; first < sampler->vocab_size; first += MASK_WORD_TOKENS) {
        uint32_t count = min_u32(sampler->vocab_size - first, MASK_WORD_TOKENS);
        uint64_t refused =
            ~mask[first / MASK_WORD_TOKENS] & UINT64_MAX >> (MASK_WORD_TOKENS - count);

        /* Most masks allow nearly everything, or nearly nothing. */
        if (refused == UINT64_MAX) {
            for (size_t i = 0; i < MASK_WORD_TOKENS; i++) logits[first + i] = -INFINITY;
            continue;
        }
        for (; refused != 0; refused &= refused - 1)
            logits[first + (uint32_t)__builtin_ctzll(refused)] = -INFINITY;
    }
}

/* The logits after biases, penalties and the mask. The originals stay as they are, for logprobs. */
static const float *adjust(const Sampler *sampler, const float *logits, const Sample *sample) {
    const Sampling *sampling = sample->sampling;
    if (sampling->bias_count == 0 && !sampling_has_penalties(sampling) && !sample->mask)
        return logits;

    float *adjusted = sampler->weights;
    memcpy(adjusted, logits, sampler->vocab_size * sizeof *logits);

    for (uint32_t i = 0; i < sampling->bias_count; i++)
        adjusted[sampling->biases[i].token] += sampling->biases[i].value;
    if (sampling_has_penalties(sampling)) apply_penalties(sampler, adjusted, sample);
    if (sample->mask) apply_mask(sampler, adjusted, sample->mask);
    return adjusted;
}

/* The largest weight such that it and those above it reach `goal`: in number, or with `by_mass`
 * in their sum. It is found a digit at a time, from the top. */
static float threshold_reaching(const Sampler *sampler, const float *weights, uint32_t count,
                                double goal, bool by_mass) {
    double *histogram = sampler->histogram;
    uint32_t found = 0;

    for (int shift = WEIGHT_BITS - DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        memset(histogram, 0, DIGIT_VALUES * sizeof *histogram);

        for (uint32_t i = 0; i < count; i++) {
            uint32_t leading = float_bits(weights[i]) >> shift;
            if (leading >> DIGIT_BITS == found)
                histogram[leading % DIGIT_VALUES] += by_mass ? weights[i] : 1;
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

static double sum(const float *weights, uint32_t count) {
    double total = 0;
    for (uint32_t i = 0; i < count; i++) total += weights[i];
    return total;
}

/* The weight that `point` falls in, which is then measured from its start. Never one of 0. */
static uint32_t find_point(const float *weights, uint32_t count, double *point) {
    while (count > 1 && weights[count - 1] == 0) count--;

    uint32_t i = 0;
    for (; i + 1 < count && *point >= weights[i]; i++) *point -= weights[i];
    return i;
}

/* A row of logits, of which the best weighs 1. */
typedef struct Row {
    const float *logits;
    float best;
    float scale;
} Row;

static uint32_t block_length(const Sampler *sampler, uint32_t block) {
    return min_u32(sampler->vocab_size - block * BLOCK_TOKENS, BLOCK_TOKENS);
}

/* Returns the best of all. */
static float find_block_bests(const Sampler *sampler, const float *logits) {
    for (uint32_t block = 0; block < sampler->block_count; block++)
        sampler->block_bests[block] = sampler->kernels->max(logits + (size_t)block * BLOCK_TOKENS,
                                                            block_length(sampler, block));
    return sampler->kernels->max(sampler->block_bests, sampler->block_count);
}

static float weigh_block(const Sampler *sampler, Row row, uint32_t block, float *weights) {
    return sampler->kernels->exp_sum(weights, row.logits + (size_t)block * BLOCK_TOKENS, row.best,
                                     row.scale, block_length(sampler, block));
}

/* Sets each block's weight to that of all its tokens, and returns the total. */
static double weigh_whole_blocks(const Sampler *sampler, Row row) {
    float weights[BLOCK_TOKENS];

    for (uint32_t block = 0; block < sampler->block_count; block++)
        sampler->block_weights[block] = sampler->block_bests[block] == -INFINITY
                                            ? 0
                                            : weigh_block(sampler, row, block, weights);
    return sum(sampler->block_weights, sampler->block_count);
}

/* Sets each block's weight to that of its best token. */
static void weigh_block_bests(const Sampler *sampler, Row row) {
    sampler->kernels->exp_sum(sampler->block_weights, sampler->block_bests, row.best, row.scale,
                              sampler->block_count);
}

/* Makes candidates of the tokens that weigh `least` or more, and returns how many. They may take
 * the place of logits that were read already. */
static uint32_t gather(const Sampler *sampler, Row row, float least) {
    float weights[BLOCK_TOKENS];
    uint32_t count = 0;
    least = fmaxf(least, FLT_MIN);

    for (uint32_t block = 0; block < sampler->block_count; block++) {
        if (sampler->block_weights[block] < least) continue;
        weigh_block(sampler, row, block, weights);

        for (uint32_t i = 0, length = block_length(sampler, block); i < length; i++) {
            if (weights[i] < least) continue;
            sampler->weights[count] = weights[i];
            sampler->tokens[count++] = block * BLOCK_TOKENS + i;
        }
    }
    return count;
}

static uint32_t keep_reaching(const Sampler *sampler, uint32_t count, double goal, bool by_mass) {
    return keep_from(sampler, count,
                     threshold_reaching(sampler, sampler->weights, count, goal, by_mass));
}

/* The best of k blocks are k tokens, so the top k weigh no less than those. */
static uint32_t gather_top_k(const Sampler *sampler, Row row, const Sampling *sampling) {
    weigh_block_bests(sampler, row);
    float least = threshold_reaching(sampler, sampler->block_weights, sampler->block_count,
                                     sampling->top_k, false);

    uint32_t count = keep_reaching(sampler, gather(sampler, row, least), sampling->top_k, false);
    if (sampling->top_p >= 1) return count;
    return keep_reaching(sampler, count, sampling->top_p * sum(sampler->weights, count), true);
}

/* Likewise, if the blocks' best have the mass. And tokens so light that a vocabulary of them
 * would fit in the tail are always in it. */
static uint32_t gather_top_p(const Sampler *sampler, Row row, double top_p) {
    double total = weigh_whole_blocks(sampler, row);
    double mass = top_p * total;

    weigh_block_bests(sampler, row);
    float least =
        fmaxf(threshold_reaching(sampler, sampler->block_weights, sampler->block_count, mass, true),
              (float)((total - mass) / sampler->vocab_size));
    return keep_reaching(sampler, gather(sampler, row, least), mass, true);
}

static bool has_top_k(const Sampler *sampler, const Sampling *sampling) {
    return sampling->top_k > 0 && sampling->top_k < sampler->vocab_size;
}

/* Top-k, top-p and then min-p, as transformers orders them. Ties at a threshold all stay. */
static uint32_t filter(const Sampler *sampler, Row row, const Sampling *sampling) {
    if (has_top_k(sampler, sampling))
        return keep_from(sampler, gather_top_k(sampler, row, sampling), sampling->min_p);
    if (sampling->top_p < 1)
        return keep_from(sampler, gather_top_p(sampler, row, sampling->top_p), sampling->min_p);

    weigh_block_bests(sampler, row);
    return gather(sampler, row, sampling->min_p);
}

static uint32_t draw_from_all(const Sampler *sampler, Row row, double share) {
    double point = share * weigh_whole_blocks(sampler, row);
    uint32_t block = find_point(sampler->block_weights, sampler->block_count, &point);

    float weights[BLOCK_TOKENS];
    weigh_block(sampler, row, block, weights);
    return block * BLOCK_TOKENS + find_point(weights, block_length(sampler, block), &point);
}

static uint32_t draw(const Sampler *sampler, Row row, const Sample *sample) {
    const Sampling *sampling = sample->sampling;
    uint64_t bits = hash_mix(hash_mix(sampling->seed) + sample->position);
    double share = (double)(bits >> 11) * 0x1p-53;

    if (!has_top_k(sampler, sampling) && sampling->top_p >= 1 && sampling->min_p == 0)
        return draw_from_all(sampler, row, share);

    /* Only logits that are not numbers leave none. */
    uint32_t count = filter(sampler, row, sampling);
    if (count == 0) return 0;

    double point = share * sum(sampler->weights, count);
    return sampler->tokens[find_point(sampler->weights, count, &point)];
}

static uint32_t first_equal(const float *values, uint32_t count, float value) {
    for (uint32_t i = 0; i < count; i++)
        if (values[i] == value) return i;
    return 0;
}

static uint32_t first_best(const Sampler *sampler, const float *logits, float best) {
    uint32_t block = first_equal(sampler->block_bests, sampler->block_count, best);
    uint32_t first = block * BLOCK_TOKENS;
    return first + first_equal(logits + first, block_length(sampler, block), best);
}

static uint32_t choose(const Sampler *sampler, const float *raw_logits, const Sample *sample) {
    const Sampling *sampling = sample->sampling;
    const float *logits = adjust(sampler, raw_logits, sample);
    float best = find_block_bests(sampler, logits);

    if (sampling->temperature < GREEDY_BELOW || sampling->top_k == 1 || !isfinite(best))
        return first_best(sampler, logits, best);
    return draw(sampler, (Row){logits, best, 1 / sampling->temperature}, sample);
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
