"""--speculative ngram changes no token and no logprob."""

import pytest
from harness import plan, snug
from test_same_answer import answers, requests, serve
from test_several_models import figure

SPECULATIVE = ["--speculative", "ngram"]


def repetitive(bodies):
    """A bias towards two tokens makes drafts that are right for a while, and then wrong."""
    biases = [{"65": 100, "66": 98}, {"65": 100, "66": 99.5}]
    stops = [[], [], ["BABB"], ["AAAAAAAAAAAB"]]
    return [
        body
        | {"logit_bias": biases[i // 2 % 2], "frequency_penalty": 0.03, "stop": stops[i % 7 % 4]}
        for i, body in enumerate(bodies)
    ]


@pytest.mark.parametrize("family", ["qwen3", "gpt-oss", "glm"])
def test_answers_are_those_of_plain_decoding(tiny, family):
    bodies = repetitive(requests(8)) + requests(2)
    with serve(tiny(family)) as server:
        plain = answers(server, bodies, 1)[0]

    with serve(tiny(family), *SPECULATIVE, "--max-num-seqs", 3) as server:
        assert answers(server, bodies, 1)[0] == plain
        assert answers(server, bodies, len(bodies))[0] == plain

        drafted = figure(server, "vllm:spec_decode_num_draft_tokens_total", tiny(family))
        accepted = figure(server, "vllm:spec_decode_num_accepted_tokens_total", tiny(family))
        assert 50 < accepted < drafted - 50


def test_masked_requests_are_as_without_it(tiny):
    schema = {"type": "array", "items": {"enum": ["abcabc", "abcabd"]}, "minItems": 12}
    common = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 120, "seed": 1}
    bodies = [
        {
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "a", "schema": schema},
            }
        },
        {"min_tokens": 40, "stop_token_ids": [66], "logit_bias": {"65": 97, "66": 100}},
    ]

    def choices(*flags):
        with serve(tiny("qwen3"), *flags) as server:
            return [server.post("/v1/chat/completions", **common, **b)["choices"] for b in bodies]

    assert choices(*SPECULATIVE) == choices()


def test_a_fixed_state_is_refused_by_name(tiny):
    result = snug("serve", tiny("qwen3"), tiny("qwen3.5"), *SPECULATIVE)
    assert result.returncode == 2
    assert f"with {tiny('qwen3.5')}: " in result.stderr and "fixed state" in result.stderr


def test_the_logits_of_a_draft_are_in_the_plan(tiny):
    def scratch(*flags):
        return plan(tiny(), "--max-num-seqs", 1, *flags)["devices"][0]["bytes"]["scratch"]

    assert scratch(*SPECULATIVE) > scratch()
