"""Windowed layers and the FP8 cache."""

import numpy as np
import pytest
from harness import Server, plan
from test_models import reference, score
from test_same_answer import ODD_CHUNKS, OVERSUBSCRIBED, answers, requests, serve

FP8 = ["--kv-cache-dtype", "fp8"]
FEW = ["--max-num-seqs", 2]


def cache_bytes(model, pool, *flags):
    result = plan(model, "--max-model-len", 2048, "--max-total-tokens", pool, *flags)
    return result["devices"][0]["bytes"]["kv_cache"]


def test_only_full_layers_grow_with_the_pool(tiny):
    def growth(name):
        return cache_bytes(tiny(name), 65536, *FEW) - cache_bytes(tiny(name), 32768, *FEW)

    assert growth("mistral") == 0
    assert growth("qwen2-window") == growth("qwen2") // 3


@pytest.mark.parametrize("name", ["mistral", "qwen2-window"])
def test_a_window_in_a_ring_gives_what_it_gives_in_pages_and_hits_the_prefix_cache(tiny, name):
    bodies = [body for body in requests(4) if not body["echo"]]

    with serve(tiny(name), *OVERSUBSCRIBED) as paged, serve(tiny(name), *FEW) as ringed:
        expected, _ = answers(paged, bodies, 1)

        for body, choices in zip(bodies, expected, strict=True):
            assert answers(ringed, [body], 1)[0] == [choices]
            assert answers(ringed, [body], 1) == ([choices], (len(body["prompt"]) - 1) // 32 * 32)


def test_an_fp8_cache_is_half_the_size(tiny):
    assert cache_bytes(tiny(), 32768, *FP8) * 2 == cache_bytes(tiny(), 32768)


@pytest.mark.parametrize("name", ["llama3", "mistral", "qwen3"])
def test_an_fp8_cache_stays_within_its_rounding_and_is_the_same_in_any_company(tiny, name):
    case = reference(name)
    with Server(tiny(name), *FP8, *FEW) as server:
        error = np.abs(score(server, case) - case["logprobs"]).mean()
        alone, _ = answers(server, requests(4), 1)

    # E4M3 has four bits fewer than BF16.
    assert case["bf16_error_mean"] < error < 2**4 * case["bf16_error_mean"]

    with serve(tiny(name), *FP8, *ODD_CHUNKS, *OVERSUBSCRIBED[2:]) as server:
        assert answers(server, requests(4), 4)[0] == alone
