/* sampling.h: how a token is chosen, as plain data. */
#ifndef SNUG_ENGINE_SAMPLING_H
#define SNUG_ENGINE_SAMPLING_H

#include <stdint.h>

#define TOP_LOGPROBS_MAX 20

typedef struct TokenScore {
    uint32_t token;
    float value;
} TokenScore;

typedef struct Sampling {
    float temperature;        /* 0 is greedy. */
    uint32_t top_k;           /* 0 is off. */
    float top_p;              /* 1 is off. */
    float min_p;              /* 0 is off. */
    float repetition_penalty; /* 1 is off. Counts the prompt and the output. */
    float presence_penalty;   /* These two count the output alone. */
    float frequency_penalty;
    uint64_t seed;

    const TokenScore *biases; /* Added to the logits. */
    uint32_t bias_count;
} Sampling;

#define SAMPLING_PLAIN ((Sampling){.temperature = 1, .top_p = 1, .repetition_penalty = 1})

#endif
