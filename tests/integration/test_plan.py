"""snug plan: the figures, the sizes that it solves for, refusals and remedies."""

import json
import os
import random
import re
import resource
import shlex
import shutil
import subprocess

import pytest
import tiny_models
from harness import MIB, SNUG, Server, plan, snug

GIB = 1 << 30

# 36 layers × 2 × 4 heads × 128 × 2 bytes a token, and 1.7 GB of weights.
LARGE = tiny_models.llama(
    vocab_size=32000,
    hidden_size=1536,
    intermediate_size=3072,
    num_hidden_layers=36,
    num_attention_heads=12,
    num_key_value_heads=4,
    max_position_embeddings=131072,
)
LARGE_KV_BYTES = 73728


def config_only(folder, config=LARGE):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture
def large(tmp_path):
    return config_only(tmp_path / "it's a größer model")


def sizes(*args):
    return plan(*args)["models"][0]


def test_the_json_has_the_documented_shape(tiny):
    result = plan(tiny(), "--memory", "1G")
    [model], [device] = result["models"], result["devices"]
    stored = 2 * sum(
        w.size for w in tiny_models.random_weights(tiny_models.CONFIGS["llama"]).values()
    )

    assert (result["fits"], result["reason"], result["estimated"]) == (True, None, False)
    assert result["remedies"] == []
    assert model["checkpoint_bytes"] == stored
    assert model["kv_bytes_per_token"] == 3 * 2 * 2 * 12 * 2
    assert device["limit_bytes"] == GIB
    assert list(device["bytes"]) == ["weights", "kv_cache", "scratch", "requests", "runtime"]
    assert device["total_bytes"] == sum(device["bytes"].values())
    assert device["stages"] == [{"model": str(tiny()), "layers": [0, 3]}]


def test_a_config_alone_is_planned_as_an_estimate_and_not_served(tiny, tmp_path):
    shutil.copy(tiny() / "config.json", tmp_path)
    estimate, exact = plan(tmp_path), plan(tiny())

    assert estimate["estimated"]
    assert estimate["models"][0]["checkpoint_bytes"] == exact["models"][0]["checkpoint_bytes"]
    assert estimate["devices"][0]["bytes"]["weights"] == exact["devices"][0]["bytes"]["weights"]
    assert "Estimated" in snug("plan", tmp_path).stdout

    served = snug("serve", tmp_path, "--port", 0)
    assert served.returncode == 1
    assert "no weights" in served.stderr


def needs_free(gib):
    free = json.loads(snug("check", "--json").stdout)["devices"][0]["limit_bytes"]
    if free < gib * GIB:
        pytest.skip(f"plans for {gib} GiB of free memory")


def test_without_a_budget_the_pool_is_modest(large, tiny):
    needs_free(8)
    assert sizes(large)["kv_tokens"] == 2 * GIB // LARGE_KV_BYTES // 32 * 32
    assert sizes(large)["max_model_len"] == sizes(large)["kv_tokens"]
    assert sizes(large, "--max-model-len", "40K")["kv_tokens"] == 40960
    assert (sizes(tiny())["kv_tokens"], sizes(tiny())["max_model_len"]) == (32768, 2048)


def test_a_budget_goes_to_the_context_and_then_the_pool(large):
    needs_free(4)
    solved = plan(large, "--memory", "3GiB")
    longest = solved["models"][0]["max_model_len"]
    assert longest == solved["models"][0]["largest_context"]
    assert not plan(large, "--memory", "3GiB", "--max-model-len", longest + 1)["fits"]

    pinned = plan(large, "--memory", "3GiB", "--max-model-len", 2048)
    assert 0 <= 3 * GIB - pinned["devices"][0]["total_bytes"] < 33 * LARGE_KV_BYTES

    few = sizes(large, "--memory", "3GiB", "--max-model-len", 2048, "--max-num-seqs", 2)
    assert few["kv_tokens"] == 4096


def test_a_short_context_has_to_be_asked_for(large):
    needs_free(4)
    just = plan(large, "--memory", "1GiB")["devices"][0]["total_bytes"]
    assert sizes(large, "--memory", f"{just}B")["max_model_len"] >= 4096
    assert not plan(large, "--memory", f"{just - 1}B")["fits"]
    assert plan(large, "--memory", f"{just - 1}B", "--max-model-len", 2048)["fits"]


def test_flags_are_kept_and_every_remedy_fits(large):
    rng = random.Random(3)
    keys = {
        "--max-model-len": ("max_model_len", [96, 2048, 9000, 65536]),
        "--max-total-tokens": ("kv_tokens", [65536, 200000]),
        "--max-num-seqs": ("max_num_seqs", [1, 7, 4000]),
        "--max-num-batched-tokens": ("max_num_batched_tokens", [5, 512, 50000]),
    }
    fitted, summaries = 0, set()

    for _ in range(120):
        given = {
            flag: rng.choice(values) for flag, (_, values) in keys.items() if rng.random() < 0.4
        }
        memory = rng.choice([rng.randrange(1600, 1760), rng.randrange(1600, 4000)])
        args = [word for pair in given.items() for word in pair] + ["--memory", f"{memory}MiB"]
        run = snug("plan", large, *args, "--json")
        result = json.loads(run.stdout)
        [model], [device] = result["models"], result["devices"]

        assert run.returncode == (0 if result["fits"] else 3), args
        assert result["fits"] == (device["total_bytes"] <= device["limit_bytes"])
        assert model["kv_tokens"] >= model["max_model_len"]
        assert all(model[keys[flag][0]] == value for flag, value in given.items())

        fitted += result["fits"]
        for remedy in result["remedies"]:
            assert snug("plan", *remedy["args"]).returncode == 0, (args, remedy)
            summaries.add(remedy["summary"].split()[0])

    needs_free(4)
    assert 10 < fitted < 110
    assert summaries >= {"shrink", "shorten", "let", "allow"}


def test_a_printed_remedy_keeps_the_other_flags_and_hides_the_key(large):
    others = ["--port", "9000", "--served-model-name", "my model", "--api-key", "a-secret"]
    refused = snug("plan", large, "--memory", "64MiB", "--no-enable-prefix-caching", *others)
    lines = [line for line in refused.stdout.splitlines() if "snug plan" in line]

    assert lines and "a-secret" not in refused.stdout
    for line in lines:
        assert "--no-enable-prefix-caching" in line
        assert line.endswith(
            """--port 9000 --api-key "$SNUG_API_KEY" --served-model-name 'my model'"""
        )


def test_a_printed_remedy_can_be_pasted_into_a_shell(large):
    needs_free(4)
    refusal = snug("plan", large, "--memory", "2GiB", "--max-model-len", "64K")
    commands = re.findall(r"^ +(snug plan .*)$", refusal.stdout, re.MULTILINE)

    assert refusal.returncode == 3
    assert "Does not fit" in refusal.stdout and "largest context that fits" in refusal.stdout
    assert commands
    assert all(snug(*shlex.split(command)[1:]).returncode == 0 for command in commands)


@pytest.mark.parametrize("command", ["serve", "run", "bench"])
def test_a_model_too_large_for_any_flag_is_refused_before_loading(command, tmp_path):
    huge = config_only(
        tmp_path, LARGE | {"hidden_size": 6 * 2**17, "intermediate_size": 2**20, "head_dim": 128}
    )
    result = snug(command, huge)

    assert result.returncode == 3
    assert "the weights alone" in result.stderr and "smaller model" in result.stderr
    assert "listening" not in result.stderr


@pytest.mark.measures_memory
@pytest.mark.parametrize(
    ("limit", "named"), [("RLIMIT_AS", "ulimit -v"), ("RLIMIT_DATA", "ulimit -d")]
)
def test_resource_limits_bound_the_plan_and_the_plan_runs_inside_them(tiny, large, limit, named):
    def restrict():
        resource.setrlimit(getattr(resource, limit), (128 * MIB, 128 * MIB))

    refusal = plan(large, preexec_fn=restrict)
    assert named in refusal["reason"]

    with Server(tiny("llama3"), "--memory", "1GiB", preexec_fn=restrict) as server:
        assert (
            server.complete("Hi", max_tokens=5, ignore_eos=True)["usage"]["completion_tokens"] == 5
        )


def test_the_table_is_coloured_only_on_a_terminal(tiny):
    def on_terminal(env):
        reader, writer = os.openpty()
        subprocess.run([SNUG, "plan", tiny()], stdout=writer, env=env, check=True)
        os.close(writer)
        with os.fdopen(reader, "rb", buffering=0) as terminal:
            return terminal.read(4096)

    assert b"\x1b[32m" in on_terminal({})
    assert b"\x1b" not in on_terminal({"NO_COLOR": "1"})
    assert "\x1b" not in snug("plan", tiny()).stdout
