#include "unit/unit.h"

#include "engine/request_memory.h"
#include "server/openai/answer.h"
#include "server/openai/openai.h"
#include "server/reply.h"

static size_t share_bytes(const RequestSpec *spec) {
    AnswerOptions options = {.format = &(AnswerFormat){0}};
    Draft draft = {.specs = spec, .spec_count = 1, .details = &options};
    Arena measure = {0};
    reply_layout(&measure, &openai_completions_api, &draft);
    return measure.used;
}

TEST(the_plan_holds_the_largest_request_of_one_choice) {
    static const uint32_t contexts[] = {1, 64, 4096, 131072};

    for (size_t i = 0; i < COUNT(contexts); i++) {
        Arena plan = {0};
        RequestMemory memory = request_memory_layout(&plan, &plan, contexts[i], 1);

        /* `"1000":1,` is as short as most biases can be. */
        RequestSpec spec = {
            .prompt.count = contexts[i],
            .sampling.bias_count = (uint32_t)(memory.body_bytes_max / 9),
            .logprobs = true,
            .prompt_logprobs = true,
            .top_logprobs = TOP_LOGPROBS_MAX,
        };
        assert_true(share_bytes(&spec) <= memory.requests.size);
    }
}

TEST(the_allowance_beside_a_request_is_enough_and_not_padded) {
    RequestSpec spec = {.prompt.count = 100, .max_tokens = 100};
    Arena request = {0};
    request_layout(&request, &spec);

    size_t extra = share_bytes(&spec) - request.used;
    assert_in_range(extra, REQUEST_EXTRA_BYTES * 3 / 4, REQUEST_EXTRA_BYTES);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_plan_holds_the_largest_request_of_one_choice),
        cmocka_unit_test(the_allowance_beside_a_request_is_enough_and_not_padded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
