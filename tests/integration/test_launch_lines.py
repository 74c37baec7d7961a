"""Lines that were written for vLLM and SGLang."""

import json

import pytest
from harness import MIB, Server, plan, snug

SGLANG = "--port 0 --mem-fraction-static 0.9 --tp 8 --disable-disk-cache"
VLLM_CHAT = (
    "--no-enable-prefix-caching --max-cudagraph-capture-size 2048 --max-num-batched-tokens 8192 "
    "--stream-interval 20 --max-model-len 2048 --max-num-seqs 10 --tensor-parallel-size 1 "
    "--enable-auto-tool-choice --tool-call-parser openai --gpu-memory-utilization 0.4"
)
VLLM_CODER = (
    "--gpu-memory-utilization 0.4 --reasoning-parser qwen3 --enable-auto-tool-choice "
    "--tool-call-parser qwen3_coder --max-model-len 2048 --kv-cache-dtype fp8 "
    "--max-num-batched-tokens 8192 --max-num-seqs 32"
)
VLLM_EMBED = "--gpu-memory-utilization 0.1 --runner pooling"


def noted(log):
    return [line.split("--")[1].split()[0] for line in log.splitlines() if "is not used" in line]


@pytest.mark.parametrize(
    ("model_flag", "line", "unused"),
    [
        ("--model-path", SGLANG, "disable-disk-cache tensor-parallel-size"),
        (
            "--model",
            VLLM_CHAT,
            "max-cudagraph-capture-size stream-interval enable-auto-tool-choice tool-call-parser",
        ),
        ("--model", VLLM_CODER, "reasoning-parser enable-auto-tool-choice tool-call-parser"),
        ("--model", VLLM_EMBED, "runner"),
    ],
)
def test_a_line_serves_and_each_unused_flag_is_noted_once(tiny, model_flag, line, unused):
    with Server(model_flag, tiny("qwen3"), *line.split()) as server:
        assert server.complete([1, 2, 3], max_tokens=2, ignore_eos=True)["choices"]
        assert noted(server.log) == unused.split()


@pytest.mark.parametrize("family", ["qwen3", "gpt-oss", "qwen3.5"])
def test_prefix_caching_can_be_turned_off(tiny, family):
    def twice(*flags):
        with Server(tiny(family), "--max-model-len", 256, *flags) as server:
            body = {"max_tokens": 8, "temperature": 0, "logprobs": 1}
            second = [server.complete(list(range(100)), **body) for _ in range(2)][1]
        return second["choices"], second["usage"]["prompt_tokens_details"]["cached_tokens"]

    answer, cached = twice()
    assert cached == 96
    assert twice("--no-enable-prefix-caching") == (answer, 0)


def test_a_fraction_is_of_the_whole_card_and_becomes_a_size(tiny):
    def limit(*flags):
        return plan(tiny(), *flags)["devices"][0]["limit_bytes"]

    assert limit("--on", "H200", "--gpu-memory-utilization", 0.25) == 143156 // 4 * MIB
    assert limit("--on", "H200:60GiB", "--mem-fraction-static", 0.25) == 143156 // 4 * MIB
    assert limit("--on", "H200:20GiB", "--mem-fraction-static", 0.25) == 20480 * MIB
    assert limit("--on", "cpu:8GiB", "--gpu-memory-utilization", 0.5) == 4096 * MIB
    assert limit("--on", "L4", "--memory", "3GiB", "--gpu-memory-utilization", 0.1) == 3072 * MIB

    refused = snug("plan", tiny(), "--on", "cpu:1GiB", "--gpu-memory-utilization", 0.03125)
    assert refused.returncode == 3 and "is taken as --memory 32MiB" in refused.stderr


def test_the_fractions_of_several_models_add_up(tiny, tmp_path):
    shares = {"llama": 0.5, "qwen3": 0.25}
    models = [{"model": str(tiny(name)), "gpu-memory-utilization": shares[name]} for name in shares]
    (tmp_path / "snug.yaml").write_text(json.dumps({"version": 1, "models": models}))

    result = plan("--config", tmp_path / "snug.yaml", "--on", "gpu:8GiB")
    assert result["devices"][0]["limit_bytes"] == 6144 * MIB


def test_other_spellings_change_nothing(tiny):
    theirs = (
        "--cudagraph-capture-sizes 1 2 4 --dtype=bfloat16 --no-enforce-eager --seed -1 -dp 1 "
        "--compilation-config.level 3 --nnodes 1 --node_rank 0 --max-model-len -1 -tp 1"
    )
    assert plan(*theirs.split(), tiny(), "--on", "L4") == plan(tiny(), "--on", "L4")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--tp 16 --nnodes 4 --node-rank 3", "--nnodes is not supported: mpirun or srun"),
        ("--node-rank 3", "mpirun -n 8 snug serve"),
        ("--dist-init-addr head:5000", "mpirun -n 8 snug serve"),
        ("--dp 2", "start one for each copy"),
        ("--revision v2", "org/name@revision"),
        ("--hf-token hf_secret", "set HF_TOKEN"),
        ("--api-key first hf_secret", "takes one key"),
        pytest.param("--served-model-name " + "n" * 513, "over 512 bytes", id="long name"),
        ("--enable-lora", "merge the adapter"),
        ("--dtype", "needs a value"),
        ("--gpu-memory-utilization 0", "such as 0.9"),
    ],
)
def test_what_would_change_the_service_is_refused(tiny, flags, message):
    result = snug("serve", tiny(), *flags.split())
    assert result.returncode == 2
    assert message in result.stderr and "hf_secret" not in result.stderr
    assert "loading" not in result.stderr
