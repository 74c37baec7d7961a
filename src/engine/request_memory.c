#include "engine/request_memory.h"

#include "engine/request.h"

/* Escaped JSON spends up to six bytes on a character, and a token is two or three characters. */
#define BODY_BYTES_PER_TOKEN 16
#define BODY_BYTES_BASE (1 * MIB)
#define BODIES_AT_ONCE 4

/* A byte of body becomes up to 7 of JSON tree; the prompt and the tokenizer need the rest. */
#define WORKSPACE_PER_BODY_BYTE 20

/* Room for a queue behind the running requests. */
#define REQUESTS_PER_SEQUENCE 2

static size_t request_bytes(uint32_t max_model_len, bool logprobs) {
    RequestSpec spec = {
        .prompt.count = max_model_len,
        .logprobs = logprobs,
        .prompt_logprobs = logprobs,
        .top_logprobs = logprobs ? TOP_LOGPROBS_MAX : 0,
    };
    Arena count = {0};
    request_layout(&count, &spec);
    return add_sat(count.used, REQUEST_EXTRA_BYTES);
}

RequestMemory request_memory_layout(Arena *arena, Arena *intake, uint32_t max_model_len,
                                    uint32_t max_num_seqs) {
    size_t body = BODY_BYTES_BASE + (size_t)max_model_len * BODY_BYTES_PER_TOKEN;
    size_t plain =
        mul_sat(request_bytes(max_model_len, false), (size_t)max_num_seqs * REQUESTS_PER_SEQUENCE);

    /* Stop strings and logit biases are bounded by the body that they came in. */
    size_t largest = add_sat(request_bytes(max_model_len, true), body);

    RequestMemory memory = {.body_bytes_max = body};
    memory.bodies = arena_take_arena(intake, body * BODIES_AT_ONCE);
    memory.workspace = arena_take_arena(intake, body * WORKSPACE_PER_BODY_BYTE);
    memory.requests = arena_take_arena(arena, add_sat(plain, largest));
    return memory;
}
