"""Planning for a card and holding it to the plan, where ggml's CPU device stands in for one."""

import json
import re

import numpy as np
import pytest
import tiny_models
from gpu_support import (
    PLUGIN,
    SMALL,
    check_close,
    needs_a_device,
    serve,
    stand_in_card,
    stand_in_nvml,
)
from harness import MIB, Server, plan, snug
from test_gguf_models import WIDE_LLAMA
from test_models import reference, score
from test_plan_on import config_only
from test_same_answer import answers, requests

pytestmark = needs_a_device

GIB = 1 << 30
LLAMA = reference("llama")


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    return stand_in_card(tmp_path_factory.mktemp("card"))


def holders(result):
    return [device["name"] for device in result["devices"] if device["stages"]]


def buffers(log):
    return [int(size) for size in re.findall(r"card: a buffer of (\d+)", log)]


def test_auto_takes_the_card_and_spills_to_the_host(tiny, card, tmp_path):
    assert holders(plan(tiny(), env=card)) == ["Card0"]
    assert holders(plan(tiny(), "--device", "cpu", env=card)) == ["cpu"]

    large = config_only(tmp_path / "model", num_hidden_layers=4)
    assert holders(plan(large, env=card)) == ["Card0", "cpu"]

    alone = plan(large, "--device", "card0", env=card)
    assert not alone["fits"]
    assert alone["devices"][0]["limit_bytes"] == 2 * GIB


@pytest.mark.parametrize("name", ["gpt-oss-mxfp4", "glm-nvfp4", "qwen3.5"])
def test_serving_takes_what_planning_on_such_a_card_says(tiny, card, name):
    [imagined, _] = plan(tiny(name), "--on", "gpu:2GiB", *SMALL)["devices"]
    laid_out = imagined["total_bytes"] - imagined["bytes"]["runtime"]

    with serve(tiny(name), device="auto", env=card) as server:
        assert server.http.get("/plan").json()["devices"][0]["bytes"] == imagined["bytes"]
        at_start = buffers(server.log)
        answers(server, requests(8), 8)
        assert buffers(server.log) == at_start

    # Each of three regions is planned in whole pages.
    assert laid_out - 3 * 4096 < sum(at_start) <= laid_out


def test_planning_takes_none_of_the_card(tiny, card):
    result = snug("plan", tiny(), env=card)
    assert (result.returncode, buffers(result.stderr)) == (0, [])


def test_a_driver_with_small_buffers_gives_the_same_bits(tiny, card):
    with serve(tiny("qwen3-moe"), device="auto", env=card) as server:
        whole = score(server, LLAMA)

    with serve(
        tiny("qwen3-moe"), device="auto", env=card | {"CARD_CHUNK_BYTES": "100000"}
    ) as server:
        assert len(buffers(server.log)) > 8
        assert np.array_equal(score(server, LLAMA), whole)


def test_pools_that_outgrow_their_allowance_are_refused_before_loading(tiny, card):
    env = card | {"CARD_POOL_BYTES": str(600 * MIB)}
    result = snug("serve", tiny(), "--port", 0, *SMALL, env=env)

    assert result.returncode == 3
    assert "more than its allowance" in result.stderr
    assert not re.search("loading weights|ready", result.stderr)


def test_an_op_that_the_card_lacks_is_refused_or_left_to_the_cpu(tiny, card):
    env = card | {"CARD_LACKS": "GATED_DELTA_NET"}
    assert holders(plan(tiny("qwen3"), env=env)) == ["Card0"]

    refused = snug("plan", tiny("qwen3.5"), "--device", "Card0", env=env)
    assert refused.returncode == 1
    assert re.search("Card0 cannot run the delta net: .*GATED_DELTA_NET", refused.stderr)

    with serve(tiny("qwen3.5"), device="auto", env=env) as server:
        assert "planning for the CPU alone" in server.log
        assert holders(server.http.get("/plan").json()) == ["cpu"]


def test_the_host_looks_up_the_embeddings_that_the_card_cannot(card, tmp_path):
    model = tiny_models.write_model(tmp_path, WIDE_LLAMA)
    flags = ["--quantization", "int8"]
    with serve(model, *flags, device="Card0", env=card) as server:
        on_the_card = score(server, LLAMA)

    with serve(model, *flags, device="Card0", env=card | {"CARD_NO_LOOKUPS": "1"}) as server:
        assert np.array_equal(score(server, LLAMA), on_the_card)


def test_a_model_with_states_needs_no_second_slot(tiny, card):
    flags = ["--max-num-seqs", 1, "--no-enable-prefix-caching"]
    assert holders(plan(tiny("qwen3.5"), *flags, env=card)) == ["Card0"]


def test_the_self_test_tells_a_wrong_op_from_a_missing_one(card):
    env = card | {"CARD_MISCOMPUTES": "1", "CARD_LACKS": "GATED_DELTA_NET", "CARD_NO_LOOKUPS": "1"}
    result = snug("check", "--self-test", "--json", "--device", "Card0", env=env)
    assert (result.returncode, "gets 'attention' wrong" in result.stderr) == (1, True)

    for op in json.loads(result.stdout)["devices"][1]["self_test"]:
        is_lacking, is_wrong = "delta net" in op["op"], "attention" in op["op"]
        assert op["verdict"] == ("lacking" if is_lacking else "differs" if is_wrong else "agrees")


def test_check_joins_nvml_to_the_card_by_its_bus(card, tmp_path):
    result = snug("check", "--json", env=card | stand_in_nvml(tmp_path))
    _, driven, other = json.loads(result.stdout)["devices"]

    assert (driven["name"], driven["free_bytes"], len(driven["holders"])) == ("Card0", 2 * GIB, 3)
    assert other["name"] is None


def test_shared_memory_is_counted_once(tiny):
    [device] = plan(tiny(), "--device", "ggml-cpu", env=PLUGIN)["devices"]
    assert all(device["bytes"].values())

    both = snug("plan", tiny(), "--device", "ggml-cpu,cpu", env=PLUGIN)
    assert (both.returncode, "name it alone" in both.stderr) == (2, True)


@pytest.mark.parametrize(
    ("names", "message"),
    [("Card1", "from cpu, Card0"), ("Card0,card0", "name it once"), ("cpu,", "no ''")],
)
def test_wrong_names(tiny, card, names, message):
    result = snug("plan", tiny(), "--device", names, env=card)
    assert (result.returncode, message in result.stderr) == (2, True)


def test_models_share_a_card_and_its_scratch(tiny, card):
    names = ["llama", "qwen3.5"]
    with Server(*map(tiny, names), *SMALL, env=card) as server:
        assert sum(size > 200 * MIB for size in buffers(server.log)) == 1

        for name in names * 2:
            case = reference(name)
            answer = server.complete(
                case["prompt"] + case["greedy"],
                model=str(tiny(name)),
                max_tokens=0,
                echo=True,
                logprobs=0,
            )
            check_close(
                answer["choices"][0]["logprobs"]["token_logprobs"][1:], case["logprobs"], case
            )


def test_a_mask_larger_than_the_scratch_splits_the_step(card, tmp_path):
    """6,144 rows by as many positions are 72 MiB of mask, and inputs have 64."""
    small = {
        "num_hidden_layers": 2,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "head_dim": 32,
    }
    model = tiny_models.write_model(
        tmp_path, tiny_models.llama(**small, max_position_embeddings=6145)
    )
    case = {"prompt": np.random.default_rng(0).integers(256, size=6144).tolist(), "greedy": []}
    flags = ["--max-num-batched-tokens", 6144, "--max-num-seqs", 1]

    with Server(model, *flags, env=card) as server, Server(model, *flags) as cpu:
        check_close(score(server, case), score(cpu, case), LLAMA)
