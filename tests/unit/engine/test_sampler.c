#include "unit/unit.h"

#include <math.h>

#include "engine/sampler.h"
#include "text/grammar/mask.h"

#define VOCAB 6
#define DRAWS 20000

static const double probabilities[VOCAB] = {0.05, 0.4, 0.1, 0.25, 0.05, 0.15};

static SampleResult run(Sample sample, const float *logits, uint32_t vocab_size) {
    static _Alignas(ARENA_ALIGN) uint8_t memory[64 * KIB];
    Arena arena = {.base = memory, .size = sizeof memory};
    Sampler sampler = sampler_layout(&arena, kernels_supported(0), vocab_size);

    SampleResult result = {0};
    sampler_run(&sampler, logits, &sample, &result);
    return result;
}

static SampleResult run_usual(Sample sample) {
    float logits[VOCAB];
    for (size_t i = 0; i < VOCAB; i++) logits[i] = (float)log(probabilities[i]) + 2;
    return run(sample, logits, VOCAB);
}

TEST(draws_follow_the_filtered_distribution) {
    static const struct {
        Sampling sampling;
        double weights[VOCAB];
    } cases[] = {
        {{.temperature = 1, .top_p = 1}, {5, 40, 10, 25, 5, 15}},
        {{.temperature = 0.5F, .top_p = 1}, {25, 1600, 100, 625, 25, 225}},
        {{.temperature = 0, .top_p = 1}, {0, 1, 0, 0, 0, 0}},
        {{.temperature = 1, .top_p = 1, .top_k = 3}, {0, 40, 0, 25, 0, 15}},
        {{.temperature = 1, .top_p = 1, .top_k = 100}, {5, 40, 10, 25, 5, 15}},
        {{.temperature = 1, .top_p = 0.7F}, {0, 40, 0, 25, 0, 15}},
        {{.temperature = 1, .top_p = 0}, {0, 1, 0, 0, 0, 0}},
        {{.temperature = 1, .top_p = 0.7F, .top_k = 3}, {0, 40, 0, 25, 0, 0}},
        {{.temperature = 1, .top_p = 1, .min_p = 0.2F}, {0, 40, 10, 25, 0, 15}},
        {{.temperature = 1, .top_p = 1, .min_p = 1}, {0, 1, 0, 0, 0, 0}},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        Sampling sampling = cases[i].sampling;
        sampling.repetition_penalty = 1;
        double counts[VOCAB] = {0};
        double total = 0;

        for (uint32_t draw = 0; draw < DRAWS; draw++) {
            sampling.seed = draw / 100;
            counts[run_usual((Sample){.position = draw % 100, .sampling = &sampling}).token]++;
        }

        for (size_t token = 0; token < VOCAB; token++) total += cases[i].weights[token];
        for (size_t token = 0; token < VOCAB; token++) {
            double share = cases[i].weights[token] / total;
            double deviation = sqrt(DRAWS * share * (1 - share));
            assert_that(fabs(counts[token] - DRAWS * share) <= 4 * deviation, "case %zu, token %zu",
                        i, token);
        }
    }
}

TEST(top_k_is_exact_among_nearly_equal_logits) {
    float logits[1000];
    for (size_t i = 0; i < COUNT(logits); i++) logits[i] = -(float)(i * 7 % COUNT(logits)) * 1e-5F;

    Sampling sampling = SAMPLING_PLAIN;
    sampling.top_k = 10;
    bool drawn[10] = {0};

    for (sampling.seed = 0; sampling.seed < 300; sampling.seed++) {
        size_t rank = (size_t)run((Sample){.sampling = &sampling}, logits, COUNT(logits)).token * 7;
        assert_in_range(rank % COUNT(logits), 0, 9);
        drawn[rank % COUNT(logits)] = true;
    }
    for (size_t rank = 0; rank < 10; rank++) assert_true(drawn[rank]);
}

/* Token 1 leads token 3 by ln 1.6 = 0.47, and its logit is 1.08. */
TEST(penalties_and_biases_have_their_documented_size) {
    static const uint32_t history[] = {1, 1, 0, 1};
    static const TokenScore bias = {3, 0.5F};
    static const struct {
        Sampling sampling;
        uint32_t prompt_count;
        uint32_t token;
    } cases[] = {
        {{.repetition_penalty = 1.7F}, 4, 1},
        {{.repetition_penalty = 1.8F}, 4, 3},
        {{.repetition_penalty = 1, .presence_penalty = 2}, 4, 1},
        {{.repetition_penalty = 1, .presence_penalty = 0.45F}, 1, 1},
        {{.repetition_penalty = 1, .presence_penalty = 0.5F}, 1, 3},
        {{.repetition_penalty = 1, .frequency_penalty = 0.22F}, 1, 1},
        {{.repetition_penalty = 1, .frequency_penalty = 0.25F}, 1, 3},
        {{.repetition_penalty = 1, .biases = &bias, .bias_count = 1}, 4, 3},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        SampleResult result = run_usual((Sample){.position = COUNT(history),
                                                 .tokens = history,
                                                 .prompt_count = cases[i].prompt_count,
                                                 .sampling = &cases[i].sampling,
                                                 .wants_logprobs = true});

        assert_that(result.token == cases[i].token, "case %zu", i);
        assert_true(fabs(result.logprob - log(probabilities[result.token])) < 1e-6);
    }
}

TEST(a_known_token_is_scored_with_its_rivals_in_order) {
    static const uint32_t tokens[] = {0, 2};
    static const uint32_t order[VOCAB] = {1, 3, 5, 2, 0, 4};
    SampleResult result = run_usual(
        (Sample){.position = 1, .tokens = tokens, .wants_logprobs = true, .top_count = 20});

    assert_true(fabs(result.logprob - log(0.1)) < 1e-6);
    assert_int_equal(result.top_count, VOCAB);

    for (size_t i = 0; i < VOCAB; i++) {
        assert_int_equal(result.top[i].token, order[i]);
        assert_true(fabs(result.top[i].value - log(probabilities[order[i]])) < 1e-6);
    }
}

TEST(broken_logits_still_give_a_token_of_the_vocabulary) {
    static const float cases[][3] = {{NAN, NAN, NAN}, {NAN, 1, NAN}, {0, INFINITY, -INFINITY}};
    Sampling sampling = SAMPLING_PLAIN;
    sampling.top_p = 0.5F;

    for (uint32_t i = 0; i < COUNT(cases); i++) {
        Sample sample = {.sampling = &sampling, .wants_logprobs = true, .top_count = 2};
        assert_int_equal(run(sample, cases[i], 3).token, i > 0);
    }
}

/* The textbook way, over a row of several blocks: a token stays if those above it leave room. */
static bool stays(const float *logits, uint32_t count, const Sampling *sampling, uint32_t token) {
    uint32_t rank = 0;
    double above = 0, total = 0, best = 0;

    for (uint32_t i = 0; i < count; i++) {
        rank += logits[i] > logits[token];
        above += logits[i] > logits[token] ? expf(logits[i]) : 0;
        total += expf(logits[i]);
        best = fmax(best, expf(logits[i]));
    }
    return logits[token] > -INFINITY && (sampling->top_k == 0 || rank < sampling->top_k) &&
           above < sampling->top_p * total && expf(logits[token]) >= sampling->min_p * best;
}

TEST(exactly_the_filtered_tokens_of_a_mask_are_drawn) {
    static const Sampling cases[] = {
        {.top_p = 1},    {.top_p = 1, .top_k = 3}, {.top_p = 1, .top_k = 20},
        {.top_p = 0.1F}, {.top_p = 0.8F},          {.top_p = 1, .min_p = 0.6F}};
    float logits[1500], masked[COUNT(logits)];
    uint64_t mask[COUNT(logits) / MASK_WORD_TOKENS + 1] = {0};
    uint64_t seed = 0;

    for (uint32_t token = 0; token < COUNT(logits); token++) {
        if (token / 300 != 1 && random_below(&seed, 30) == 0) mask_add(mask, token);
        logits[token] = (float)random_below(&seed, 1 << 20) * 0x1p-20F;
        masked[token] = mask_has(mask, token) ? logits[token] : -INFINITY;
    }

    for (size_t i = 0; i < COUNT(cases); i++) {
        Sampling sampling = cases[i];
        sampling.temperature = sampling.repetition_penalty = 1;
        bool drawn[COUNT(logits)] = {0};

        for (; sampling.seed < 1000; sampling.seed++)
            drawn[run((Sample){.sampling = &sampling, .mask = mask}, logits, COUNT(logits)).token] =
                true;
        for (uint32_t token = 0; token < COUNT(logits); token++)
            assert_that(drawn[token] == stays(masked, COUNT(logits), &sampling, token),
                        "case %zu, token %u", i, token);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(draws_follow_the_filtered_distribution),
        cmocka_unit_test(top_k_is_exact_among_nearly_equal_logits),
        cmocka_unit_test(exactly_the_filtered_tokens_of_a_mask_are_drawn),
        cmocka_unit_test(penalties_and_biases_have_their_documented_size),
        cmocka_unit_test(a_known_token_is_scored_with_its_rivals_in_order),
        cmocka_unit_test(broken_logits_still_give_a_token_of_the_vocabulary),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
