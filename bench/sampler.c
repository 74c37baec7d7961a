/* What choosing one token costs on one core, at Qwen's vocabulary size. */
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "base/hash.h"
#include "engine/sampler.h"
#include "text/grammar/mask.h"

#define VOCAB 151936
#define STREAMS 16
#define ROUNDS 20
#define LEADERS 50

static float logits[STREAMS][VOCAB];
static uint64_t string_mask[VOCAB / MASK_WORD_TOKENS];

static double uniform(uint64_t key) {
    return ((double)(hash_mix(key) >> 11) + 0.5) * 0x1p-53;
}

/* A normal bulk. With `lead`, a few tokens stand above it, as they do for a trained model. */
static void fill_logits(double lead) {
    for (uint64_t row = 0; row < STREAMS; row++) {
        for (uint64_t token = 0; token < VOCAB; token++) {
            uint64_t key = 2 * (row * VOCAB + token);
            logits[row][token] =
                (float)(2.5 * sqrt(-2 * log(uniform(key))) * cos(2 * M_PI * uniform(key + 1)));
        }
        for (uint64_t rank = 1; lead > 0 && rank <= LEADERS; rank++)
            logits[row][hash_mix(row << 32 | rank) % VOCAB] = (float)(lead - 2 * log((double)rank));
    }
}

static double best_microseconds(const Sampler *sampler, Sampling sampling, const uint64_t *mask) {
    double best = INFINITY;
    sampling.repetition_penalty = 1;

    for (uint32_t round = 0; round < ROUNDS; round++) {
        Sample sample = {.position = round, .sampling = &sampling, .mask = mask};
        SampleResult result;

        clock_t start = clock();
        for (uint32_t row = 0; row < STREAMS; row++)
            sampler_run(sampler, logits[row], &sample, &result);
        best = fmin(best, (double)(clock() - start) / CLOCKS_PER_SEC);
    }
    return best / STREAMS * 1e6;
}

int main(void) {
    static const struct {
        const char *name;
        Sampling sampling;
    } settings[] = {
        {"greedy", {.top_p = 1}},
        {"temperature 1", {.temperature = 1, .top_p = 1}},
        {"0.6, top-k 20, top-p 0.95", {.temperature = 0.6F, .top_k = 20, .top_p = 0.95F}},
        {"0.7, top-p 0.9", {.temperature = 0.7F, .top_p = 0.9F}},
        {"1, min-p 0.05", {.temperature = 1, .top_p = 1, .min_p = 0.05F}},
    };

    Error err;
    Arena arena = {0};
    const Kernels *kernels = kernels_supported(0);
    sampler_layout(&arena, kernels, VOCAB);
    CHECK(arena_reserve(&arena, arena.used, &err));
    Sampler sampler = sampler_layout(&arena, kernels, VOCAB);

    for (uint32_t token = 0; token < VOCAB; token++)
        if (uniform(token) > 0.03) mask_add(string_mask, token);

    for (int is_flat = 0; is_flat <= 1; is_flat++) {
        fill_logits(is_flat ? 0 : 20);
        printf("%-28s %8s %8s  (microseconds a token, %s)\n",
               is_flat ? "Flat logits" : "Peaked logits", "free", "masked", kernels->name);

        for (size_t i = 0; i < COUNT(settings); i++)
            printf("%-28s %8.0f %8.0f\n", settings[i].name,
                   best_microseconds(&sampler, settings[i].sampling, NULL),
                   best_microseconds(&sampler, settings[i].sampling, string_mask));
    }
    return 0;
}
