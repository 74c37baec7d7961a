"""Plans for real models, from checkpoints that have their headers and no data."""

import functools
import os
import re
import subprocess
import sys

import pytest
from harness import MIB, SNUG, plan, shared, snug

# Tensor bytes, and BF16 KV bytes a token.
PUBLISHED = {
    "SmolLM2-135M-Instruct": (269_030_016, 23_040),
    "Qwen3-0.6B": (1_503_264_768, 114_688),
    "Qwen3-Embedding-0.6B": (1_191_553_024, 114_688),
    "Llama-3.1-8B-Instruct": (16_060_522_496, 131_072),
    "gpt-oss-20b": (13_761_264_768, 24_576),
    "Qwen3.5-27B-FP8": (30_866_680_160, 65_536),
    "Qwen3-30B-A3B": (61_064_245_248, 98_304),
    "gpt-oss-120b": (65_248_815_744, 36_864),
    "Meta-Llama-3-70B": (141_107_412_992, 327_680),
    "GLM-5.2-NVFP4": (464_795_267_072, 95_232),
    "Meta-Llama-3.1-405B-Instruct-FP8": (487_229_259_776, 516_096),
    "DeepSeek-V3": (688_574_839_360, 70_272),
}

REPORTS = [
    "gpt-oss-120b --on mac-64GB --on mac-64GB --on RTX4090:22.37GiB",
    "Meta-Llama-3-70B --on 8xL4",
    "Meta-Llama-3.1-405B-Instruct-FP8 --on 4x4xA40 --kv-cache-dtype fp8",
    "GLM-5.2-NVFP4 --on 8xA100-80GB --max-model-len 1000000",
    "gpt-oss-120b Qwen3.5-27B-FP8 Qwen3-Embedding-0.6B --on H200 --max-model-len 16384",
]
GLM_BY_TENSOR = f"{REPORTS[3]} --tp 8"


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    """Splits a command line, and puts a checkpoint's folder in place of each model's name."""

    @functools.cache
    def folder(name):
        maker, out = shared("tools/make_checkpoint.py"), tmp_path_factory.mktemp(name)
        subprocess.run([sys.executable, maker, shared(f"models/{name}"), out], check=True)
        return out

    return lambda line: [folder(word) if word in PUBLISHED else word for word in line.split()]


def layer_counts(result):
    return [
        end - first for d in result["devices"] for s in d["stages"] for first, end in [s["layers"]]
    ]


@pytest.mark.parametrize("name", PUBLISHED)
def test_each_model_gives_its_published_bytes(words, name):
    [model] = plan(*words(name))["models"]
    assert (model["checkpoint_bytes"], model["kv_bytes_per_token"]) == PUBLISHED[name]


@pytest.mark.parametrize(
    ("name", "loaded"),
    [
        ("SmolLM2-135M-Instruct", 269_030_016),
        ("Qwen3-0.6B", 1_192_099_840),
        ("Qwen3-Embedding-0.6B", 1_191_553_024),
        ("Llama-3.1-8B-Instruct", 16_060_522_496),
        ("Meta-Llama-3-70B", 141_107_412_992),
        ("Meta-Llama-3.1-405B-Instruct-FP8", 487_229_259_776),
        ("GLM-5.2-NVFP4", 464_795_267_072 - 19_905_841_664),
    ],
)
def test_weights_keep_their_stored_width_on_the_cpu(words, name, loaded):
    result = plan(*words(name))
    [model], parts = result["models"], result["devices"][0]["bytes"]
    assert loaded <= parts["weights"] <= loaded * 1.001
    assert parts["kv_cache"] == model["kv_tokens"] * PUBLISHED[name][1]


@pytest.mark.measures_memory
def test_the_largest_plan_takes_little_memory(words):
    process = subprocess.Popen([SNUG, "plan", *words(GLM_BY_TENSOR)], stdout=subprocess.DEVNULL)
    peak = 0
    while os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
        with open(f"/proc/{process.pid}/status") as status:
            peak = max([peak, *map(int, re.findall(r"VmHWM:\s+(\d+)", status.read()))])

    assert process.wait() == 3
    assert 0 < peak * 1024 < 300 * MIB


@pytest.mark.parametrize("line", REPORTS)
def test_each_report_fits_with_a_useful_context(words, line):
    result = plan(*words(line))

    assert result["fits"]
    for model in result["models"]:
        assert model["max_model_len"] >= 8192
        assert model["tensor_parallel_size"] == 1


def test_a_small_card_beside_two_macs_gets_fewer_layers(words):
    mac, other_mac, card = layer_counts(plan(*words(REPORTS[0])))
    assert card <= 13 and card < min(mac, other_mac)


@pytest.mark.parametrize(
    ("line", "best", "last"),
    [
        ("Meta-Llama-3-70B --on L4", "add 6 more L4", "add 6 more L4"),
        ("gpt-oss-120b --on RTX4090", "add 2 more RTX4090", "add 2 more RTX4090"),
        (GLM_BY_TENSOR, "shorten the context", "add 8 more A100-80GB"),
    ],
)
def test_a_failing_neighbour_is_refused_with_remedies_that_work(words, line, best, last):
    result = plan(*words(line))
    remedies = result["remedies"]

    assert not result["fits"]
    assert remedies[0]["summary"].startswith(best) and remedies[-1]["summary"] == last
    assert all(snug("plan", *remedy["args"]).returncode == 0 for remedy in remedies)


def test_tensor_parallelism_copies_a_latent_cache_to_every_card(words):
    cards = [device for device in plan(*words(GLM_BY_TENSOR))["devices"] if device["stages"]]
    caches = [card["bytes"]["kv_cache"] for card in cards]

    # A million tokens, in runs of 256.
    assert caches == pytest.approx([95_232 * 1_000_192] * 8, abs=4096)


Q8 = 34 / 32
POOL, SLOTS = 8192, 8 + 4


def dense_rank():
    layer = 8192 * (2 * 8192 + 2 * 1024 + 3 * 28672)
    return 2 * (80 * layer + 2 * 128_256 * 8192) / 8, 80 * 2 * 128 * 2 * POOL


def mixture_rank():
    """There are four KV heads, so each is held twice. Every rank has the router."""
    shared = 2 * 4096 * 2048 + 128 * 3 * 768 * 2048
    whole = 2 * 128 * 2048 + 128 * 2048
    return 2 * (48 * (shared / 8 + whole) + 2 * 151_936 * 2048 / 8), 48 * 2 * 128 * 2 * POOL


def latent_rank():
    """Every rank has the projections into the latents, the router and the whole cache."""
    attention = 7168 * (1536 + 576) + 128 * (1536 * 192 + 512 * 256 + 128 * 7168) / 8
    ffns = 3 * 7168 * (3 * 18432 + 58 * 257 * 2048) / 8
    plain = 58 * 256 * 7168 + 2 * 129_280 * 7168 / 8
    return Q8 * (61 * attention + ffns) + 2 * plain, 61 * 576 * 2 * POOL


def hybrid_rank():
    """A rank has 6 of the 48 recurrent heads, with their taps, and one of the four KV heads."""
    attention = 5120 * (3 * 24 * 256 / 8 + 2 * 256)
    delta_net = 5120 * (2 * 2048 + 3 * 6144) / 8
    quantized = 16 * attention + 48 * delta_net + 64 * 3 * 5120 * 17408 / 8
    plain = (48 * 2 * 48 * 5120 + 2 * 248_320 * 5120) / 8
    state = 4 * 6 * 128 * 128 + 2 * 3 * (2 * 2048 + 6144) / 8
    taps = 48 * 4 * (2 * 2048 + 6144) / 8
    return Q8 * quantized + 2 * plain + 4 * taps, 16 * 2 * 256 * 2 * POOL + 48 * state * SLOTS


@pytest.mark.parametrize(
    ("name", "by_hand"),
    [
        ("Meta-Llama-3-70B", dense_rank),
        ("Qwen3-30B-A3B", mixture_rank),
        ("DeepSeek-V3", latent_rank),
        ("Qwen3.5-27B-FP8", hybrid_rank),
    ],
)
def test_a_rank_holds_what_arithmetic_on_the_config_gives(words, name, by_hand):
    """The sums leave out norms and padding, which only add."""
    sizes = f"--max-model-len 4096 --max-total-tokens {POOL} --max-num-seqs 8"
    card = plan(*words(f"{name} --on 8xH200 --tp 8 {sizes}"))["devices"][0]["bytes"]
    weights, cache = by_hand()

    assert weights <= card["weights"] <= weights * 1.002
    assert card["kv_cache"] == cache


@pytest.mark.parametrize(
    ("name", "least_mib"), [("Qwen3.5-27B-FP8", 30_000), ("gpt-oss-20b", 13_800)]
)
def test_more_memory_never_shortens_the_context(words, name, least_mib):
    sizes = [least_mib + 25 * step * step for step in range(28)]
    plans = [plan(*words(f"{name} --on gpu:{size}MiB")) for size in sizes]
    contexts = [result["models"][0]["max_model_len"] * result["fits"] for result in plans]

    assert contexts == sorted(contexts)
    assert contexts[0] == 0 and len(set(contexts)) > 8


def test_fixed_states_are_modest_on_a_host_and_few_on_a_small_card(words):
    [roomy] = plan(*words("Qwen3.5-27B-FP8 --on cpu:128GiB"))["models"]
    assert roomy["kv_bytes_per_sequence"] == 153_944_064
    assert roomy["max_num_seqs"] == 9  # With their four snapshots, 13 slots are under 2 GiB.

    tight = plan(*words("Qwen3.5-27B-FP8 --on gpu:31GiB"))
    assert tight["fits"] and tight["models"][0]["max_num_seqs"] <= 2


def test_an_8_bit_cache_does_not_change_fixed_states(words):
    def cache(flags):
        line = "Qwen3.5-27B-FP8 --on H200 --max-num-seqs 1 --max-model-len 4096"
        return plan(*words(f"{line} {flags}"))["devices"][0]["bytes"]["kv_cache"]

    assert cache("") - cache("--kv-cache-dtype fp8") == 4096 * (65_536 - 32_768 * 34 // 32)


def test_the_decode_ceiling_counts_only_the_chosen_experts(words):
    attention = 2048 * (4096 + 2 * 512) + 4096 * 2048
    experts = 128 * 2048 + 8 * 3 * 2048 * 768
    read = 2 * (48 * (attention + experts) + 151_936 * 2048)

    [model] = plan(*words("Qwen3-30B-A3B --on H100"))["models"]
    assert model["decode_ceiling"] == pytest.approx(3350e9 / read, rel=0.001)


def test_an_embedding_model_keeps_a_pool_of_one_context(words):
    [model] = plan(*words("Qwen3-Embedding-0.6B --on H100"))["models"]
    assert model["kv_tokens"] == model["max_model_len"] == 32768
    assert model["decode_ceiling"] is None
