"""A request's tokens and logprobs are the same to the bit, whatever else is going on."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import tiny_catalog
from harness import LEVELS, Server, at_level

CONTEXT = 448


def requests(count=16):
    """Greedy and sampled, with a shared start, and long enough to cross a block of attention."""
    rng = random.Random(1)
    start = [rng.randrange(256) for _ in range(70)]
    return [
        {
            "prompt": start + [rng.randrange(256) for _ in range(rng.randrange(1, 220))],
            "max_tokens": 90,
            "temperature": number % 2,
            "top_p": 0.95,
            "frequency_penalty": 0.1,
            "seed": number,
            "logprobs": 3,
            "echo": number % 4 == 3,
            "ignore_eos": True,
            "return_token_ids": True,
            "return_tokens_as_token_ids": True,
        }
        for number in range(count)
    ]


def answers(server, bodies, clients):
    """The choices, and the prompt tokens that came from the cache."""
    with ThreadPoolExecutor(clients) as pool:
        done = list(pool.map(lambda body: server.complete(**body), bodies))
    cached = sum(answer["usage"]["prompt_tokens_details"]["cached_tokens"] for answer in done)
    return [answer["choices"] for answer in done], cached


def serve(model, *flags, **options):
    return Server(model, "--max-model-len", CONTEXT, *flags, **options)


def check_any_company(model, bodies, companies, **options):
    with serve(model, "--threads", 1, **options) as server:
        alone, first_cached = answers(server, bodies, 1)
        again, cached = answers(server, bodies, 1)
        assert cached > first_cached
        assert again == alone

    for flags in companies:
        with serve(model, *flags, **options) as server:
            assert answers(server, bodies, len(bodies))[0] == alone, flags


BATCHED = ["--threads", 2]
ODD_CHUNKS = ["--threads", 3, "--max-num-batched-tokens", 23]
ONE_BY_ONE = ["--threads", 1, "--max-num-batched-tokens", 1]
OVERSUBSCRIBED = ["--threads", 2, "--max-total-tokens", CONTEXT]


@pytest.mark.parametrize("name", ["qwen3", "mistral", "llama-tied-f16", "llama-biases-f32"])
def test_any_batch_chunk_thread_count_prefix_hit_or_pause(tiny, name):
    check_any_company(tiny(name), requests(), [BATCHED, ODD_CHUNKS, ONE_BY_ONE, OVERSUBSCRIBED])


@pytest.mark.parametrize("name", tiny_catalog.MODELS)
def test_for_every_family_and_format(tiny, name):
    check_any_company(tiny(name), requests(5), [ODD_CHUNKS + OVERSUBSCRIBED[2:], BATCHED])


@pytest.mark.parametrize("level", LEVELS)
def test_at_every_level_of_kernels(tiny, level):
    companies = [ODD_CHUNKS + OVERSUBSCRIBED[2:]]
    check_any_company(tiny("qwen2-window"), requests(4), companies, **at_level(level))


@pytest.mark.parametrize(("name", "cache"), [("qwen3", "auto"), ("gpt-oss", "fp8")])
def test_a_long_context_that_threads_share(tiny, name, cache):
    """It crosses from the first stretch of attention to the second while decoding."""
    rng = random.Random(2)
    bodies = [
        body | {"prompt": [rng.randrange(256) for _ in range(length)], "max_tokens": 20}
        for body, length in zip(requests(2), [1015, 1900], strict=True)
    ]

    def choices(clients, *flags):
        with Server(tiny(name), "--kv-cache-dtype", cache, *flags) as server:
            return answers(server, bodies, clients)[0]

    alone = choices(1, "--threads", 1)
    assert choices(1, "--threads", 4) == alone
    assert choices(2, "--threads", 4, "--max-num-batched-tokens", 301) == alone


def test_a_generated_token_has_the_logprob_that_scoring_it_gives(tiny):
    body = requests()[1]
    with serve(tiny("qwen3")) as server:
        generated = server.complete(**body)["choices"][0]
        whole = body["prompt"] + generated["token_ids"]
        scored = server.complete(whole, max_tokens=0, echo=True, logprobs=0)["choices"][0]

    count = len(generated["token_ids"])
    assert scored["logprobs"]["token_logprobs"][-count:] == generated["logprobs"]["token_logprobs"]


def test_requests_that_each_fill_the_pool_all_finish_together(tiny):
    bodies = [
        {"prompt": [number] * 40, "max_tokens": CONTEXT - 40, "ignore_eos": True}
        for number in range(24)
    ]
    with serve(tiny(), *OVERSUBSCRIBED) as server, ThreadPoolExecutor(len(bodies)) as pool:
        done = list(pool.map(lambda body: server.complete(**body), bodies))
    assert [answer["usage"]["total_tokens"] for answer in done] == [CONTEXT] * len(bodies)


@pytest.mark.slow
def test_on_the_real_model(real_model):
    bodies = [body | {"max_tokens": 40} for body in requests()]
    check_any_company(real_model, bodies, [BATCHED, ODD_CHUNKS + OVERSUBSCRIBED[2:]])
