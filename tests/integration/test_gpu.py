"""The GPU plug-in on the device that SNUG_TEST_DEVICE names, against the CPU back end."""

import functools
import json
import os
import re

import pytest
import tiny_catalog
from gguf import GGMLQuantizationType as Type
from gguf_writing import convert, encode_all, write
from gpu_support import (
    DEVICE,
    EIGHT_BIT_FACTOR,
    PLUGIN,
    check_close,
    needs_a_device,
    serve,
    stand_in_card,
)
from harness import MIB, Server, snug
from test_gguf_models import WIDE_LLAMA
from test_models import reference, score
from test_same_answer import answers, requests
from tiny_models import write_model

pytestmark = needs_a_device

LLAMA = reference("llama")

# A software device compiles a shader for seconds, so it gets one model of each family. The
# self-test has its formats, and ggml's CPU device has all the rest.
KINDS = ["llama", "mistral", "smollm3", "qwen2-window", "qwen3", "qwen3-moe", "mixtral"]
KINDS += ["gpt-oss", "qwen3.5", "qwen3.5-moe", "deepseek", "glm"]
OTHERS = "ggml-cpu" if os.environ.get("VK_ICD_FILENAMES") else DEVICE


def is_rounded_to_8_bits(name):
    return bool(re.search("fp[48]|fbgemm", name))


@functools.cache
def on_the_cpu(model, name, *flags):
    with serve(model, *flags, device="cpu") as server:
        return score(server, reference(name))


def check_model(server, model, name):
    case = reference(name)
    factor = EIGHT_BIT_FACTOR if is_rounded_to_8_bits(name) else 1
    got = score(server, case)

    check_close(got, case["logprobs"], case, factor)
    check_close(got, on_the_cpu(model, name), case, factor)


def layers_by_device(server):
    devices = server.http.get("/plan").json()["devices"]
    return {device["name"]: device["stages"][0]["layers"] for device in devices if device["stages"]}


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    return stand_in_card(tmp_path_factory.mktemp("card"))


@pytest.mark.parametrize("name", tiny_catalog.MODELS)
def test_every_family_and_format(tiny, name):
    device = DEVICE if name in KINDS else OTHERS
    with serve(tiny(name), device=device) as server:
        assert list(layers_by_device(server)) == [device]
        check_model(server, tiny(name), name)


@pytest.mark.parametrize("name", ["qwen3.5", "deepseek"])
def test_gguf_files_order_heads_and_expansions_otherwise(tiny, name, tmp_path):
    with serve(write(tmp_path / "model.gguf", *convert(tiny(name))), device=OTHERS) as server:
        check_model(server, tiny(name), name)


def test_a_gguf_file_whose_parts_differ_in_type(tmp_path):
    def type_of(name):
        return Type.Q8_0 if re.search("attn_v|ffn_up|token_embd", name) else Type.Q4_0

    metadata, tensors = convert(write_model(tmp_path, WIDE_LLAMA))
    model = write(tmp_path / "model.gguf", metadata, encode_all(tensors, type_of))

    with serve(model, device=OTHERS) as server:
        check_close(score(server, LLAMA), on_the_cpu(model, "llama"), LLAMA, EIGHT_BIT_FACTOR)


@pytest.mark.parametrize("width", ["int8", "int4"])
def test_quantizing_while_loading(tiny, width):
    name = "gpt-oss"
    case, flags = reference(name), ("--quantization", width)
    with serve(tiny(name), *flags, device=OTHERS) as server:
        check_close(
            score(server, case), on_the_cpu(tiny(name), name, *flags), case, EIGHT_BIT_FACTOR
        )


@pytest.mark.parametrize("name", ["qwen2-window", "glm"])
def test_an_8_bit_cache(tiny, name):
    case = reference(name)
    with serve(tiny(name), "--kv-cache-dtype", "fp8", device=OTHERS) as server:
        check_close(score(server, case), case["logprobs"], case, EIGHT_BIT_FACTOR)


def check_under_load(server, model, name):
    """Whatever each stream drew, the CPU gives those tokens the same logprobs."""
    bodies = [body | {"max_tokens": 24, "echo": False} for body in requests(6)]
    first, _ = answers(server, bodies, len(bodies))
    again, cached = answers(server, bodies[::-1], len(bodies))
    assert cached > 0

    got, wanted = [], []
    with serve(model, device="cpu") as cpu:
        for body, [choice] in zip(bodies + bodies[::-1], first + again, strict=True):
            got += choice["logprobs"]["token_logprobs"]
            wanted += list(
                score(cpu, {"prompt": body["prompt"], "greedy": choice["token_ids"]})[-24:]
            )
    check_close(got, wanted, reference(name))


@pytest.mark.parametrize("name", ["llama", "qwen2-window", "qwen3.5", "glm"])
def test_batches_prefix_hits_and_pauses(tiny, name):
    device = DEVICE if name == "llama" else OTHERS
    with serve(tiny(name), "--max-total-tokens", 800, device=device) as server:
        check_under_load(server, tiny(name), name)


@pytest.mark.parametrize("name", ["qwen2-window", "qwen3.5", "glm"])
def test_a_pipeline_of_the_device_and_the_cpu(tiny, name, card):
    devices = json.loads(snug("check", "--json", env=PLUGIN).stdout)["devices"]
    is_card = not next(each for each in devices if each["name"] == DEVICE)["unified"]
    first, env = (DEVICE, None) if is_card else ("Card0", card)

    with serve(tiny(name), "--pp", 2, device=f"{first},cpu", env=env) as server:
        assert list(layers_by_device(server)) == [first, "cpu"]
        check_model(server, tiny(name), name)
        if name == "qwen2-window":
            check_under_load(server, tiny(name), name)


def test_too_little_memory_is_refused_before_loading(tiny):
    result = snug(
        "serve", tiny(), "--device", DEVICE, "--memory", "600MiB", "--port", 0, env=PLUGIN
    )
    assert result.returncode == 3
    assert "that --memory allows" in result.stderr
    assert not re.search("listening|reserving|loading", result.stderr)


@pytest.mark.skipif(not str(DEVICE).startswith("Vulkan"), reason="reads the log of ggml's Vulkan")
def test_device_buffers_stay_at_the_plan_under_load(tiny):
    def totals(log):
        return re.findall(r"Total device: ([\d.]+) MiB", log)

    with serve(tiny(), env={"GGML_VK_MEMORY_LOGGER": "1"}) as server:
        planned = server.http.get("/plan").json()["devices"][0]
        at_start = totals(server.log)
        check_under_load(server, tiny(), "llama")
        peak = max(map(float, totals(server.log))) * MIB

    laid_out = planned["total_bytes"] - planned["bytes"]["runtime"]
    assert laid_out - MIB <= peak <= planned["total_bytes"]

    # Vulkan's buffer for partial sums is largest at a middling shape, which may not be rehearsed.
    assert peak < (max(map(float, at_start)) + 1) * MIB


def test_the_real_model_answers(real_model):
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    flags = ["--max-model-len", 128, "--max-num-seqs", 1, "--max-num-batched-tokens", 48]

    with Server(real_model, "--device", DEVICE, *flags, env=PLUGIN) as server:
        answer = server.post("/v1/chat/completions", messages=messages, temperature=0, max_tokens=8)
    assert "Paris" in answer["choices"][0]["message"]["content"]
