"""The command line, and the commands other than plan and serve."""

import json
import os
import shutil
import subprocess

import pytest
from harness import SNUG, Server, plan, snug

COMMANDS = ["plan", "serve", "run", "pull", "check", "bench"]


def test_help_and_version():
    assert snug("--version").stdout.startswith("snug 0.")
    for words in [["version"], ["-V"], ["serve", "--version"]]:
        assert snug(*words).stdout == snug("--version").stdout

    overview = snug("--help").stdout
    for command in COMMANDS:
        assert f"\n  {command} " in overview
        assert f"Examples:\n  snug {command}" in snug(command, "--help").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "name a command"),
        ("sevre x", "did you mean 'serve'"),
        ("chat x", "did you mean 'run'"),
        ("--port 1 serve x", "name a command before its flags"),
        ("plan MODEL —memory 1G", "hyphens of --memory"),
        ("plan MODEL –-memory=1G", "hyphens of --memory"),
        ("plan", "name a model"),
        ("plan MODEL MODEL", "one argument too many"),
        ("plan MODEL --max-model-length 9", "did you mean --max-model-len?"),
        ("plan MODEL --context 9", "did you mean --context-length?"),
        ("serve MODEL --ctx-size 9", "with --max-model-len"),
        ("serve MODEL --prot 9", "did you mean --port?"),
        ("plan MODEL --frobnicate 9", "see snug plan --help"),
        ("plan MODEL --memroy 1G", "did you mean --memory"),
        ("plan MODEL --memory", "needs a value"),
        ("plan MODEL --memory --json", "needs a value"),
        ("plan MODEL --memory 0.9", "add a unit"),
        ("plan MODEL --memory 0G", "give a size"),
        ("plan MODEL --threads 0", "1 to 1024"),
        ("plan MODEL --max-num-seqs -1", "not a whole number"),
        ("plan MODEL --max-model-len 4096", "2048 or less"),
        ("plan MODEL --max-model-len 2048 --max-total-tokens 1024", "cannot hold one sequence"),
        ("plan MODEL --json=no", "takes no value"),
        ("plan MODEL --device cuda", "choose auto, or from cpu"),
        ("serve MODEL --port 70000", "0 to 65535"),
        ("serve MODEL --api-key=", "needs a value"),
        ("serve MODEL --gpu-memory-utilization 90", "from 0 to 1"),
        ("pull MODEL --port 1", "does not take --port"),
        ("run MODEL hi --temperature warm", "not a number"),
        ("bench MODEL --max-model-len 64", "--max-model-len 513"),
    ],
)
def test_wrong_usage_exits_2_with_the_way_out(tiny, line, message):
    result = snug(*[tiny() if word == "MODEL" else word for word in line.split()])
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_other_engines_spellings_mean_the_same(tiny):
    ours = "--max-model-len 1024 --max-num-seqs 3 --max-num-batched-tokens 50"
    for theirs in [
        "--context-length 1K --max-running-requests 3 --chunked-prefill-size 50 --tp-size 1",
        "--max_seq_len=1024 --max_batch_size=3 --max-num-tokens-per-batch=50 --device=cpu",
    ]:
        assert plan(tiny(), *theirs.split())["models"] == plan(tiny(), *ours.split())["models"]


def test_check_follows_the_affinity_mask():
    def one_cpu():
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    [device] = json.loads(snug("check", "--json", preexec_fn=one_cpu).stdout)["devices"]
    assert (device["cpus_allowed"], device["threads"]) == (1, 1)
    assert device["limit_bytes"] == min(size for size in device["limits"].values() if size)
    assert device["kernels"] in snug("check").stdout

    held = [holder["resident_bytes"] for holder in device["holders"]]
    assert held and held == sorted(held, reverse=True)


def test_kernels_that_the_cpu_lacks_are_refused():
    result = snug("check", env={"SNUG_CPU_KERNELS": "avx9000"})
    assert result.returncode == 2
    assert "avx9000" in result.stderr and "reference" in result.stderr


def chat(model, *messages, **settings):
    with Server(model) as server:
        answer = server.post("/v1/chat/completions", messages=messages, max_tokens=12, **settings)
    return answer["choices"][0]["message"]


def run(model, *args, **options):
    command = [SNUG, "run", model, "--max-tokens", "12", *args]
    return subprocess.run(
        command, capture_output=True, timeout=60, check=True, **options
    ).stdout.decode()


def test_run_answers_as_the_server_does(tiny):
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hé\nthere"},
    ]
    expected = chat(tiny(), *messages, seed=4)["content"] + "\n"
    flags = ["--system", "Be brief.", "--seed", "4"]

    assert run(tiny(), *flags, "Hé\nthere") == expected
    assert run(tiny(), *flags, input="Hé\nthere".encode()) == expected


def test_run_on_a_terminal_remembers_the_conversation(tiny):
    one, two = ({"role": "user", "content": text} for text in ("one", "two"))
    first = chat(tiny(), one, temperature=0)
    second = chat(tiny(), one, first, two, temperature=0)

    keyboard, terminal = os.openpty()
    os.write(keyboard, b"one\ntwo\n\x04")
    printed = run(tiny(), "--temperature", "0", stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert printed == f"{first['content']}\n{second['content']}\n"


def test_run_refuses_a_prompt_longer_than_the_context(tiny):
    result = snug("run", tiny(), "x" * 100, "--max-model-len", 64)
    assert result.returncode == 1
    assert "--max-model-len" in result.stderr


def test_generation_config_gives_the_sampling_defaults(tiny, tmp_path):
    folder = shutil.copytree(tiny(), tmp_path / "model")
    settings = {"temperature": 0.6, "top_k": 5, "top_p": 0.8, "repetition_penalty": 1.5}
    (folder / "generation_config.json").write_text(json.dumps(settings))
    message = {"role": "user", "content": "Hi"}

    assert chat(folder, message, seed=1) == chat(tiny(), message, seed=1, **settings)
    assert chat(folder, message, seed=1) != chat(tiny(), message, seed=1)

    (folder / "generation_config.json").write_text('{"top_p": "high"}')
    result = snug("run", folder, "Hi")
    assert result.returncode == 1
    assert "generation_config.json" in result.stderr and "top_p" in result.stderr


@pytest.mark.parametrize("depth", [0, 100])
def test_bench_measures_a_model_without_a_tokenizer(tiny, depth, tmp_path):
    folder = shutil.copytree(
        tiny(), tmp_path / "model", ignore=shutil.ignore_patterns("tokenizer*")
    )
    flags = ["--prompt-tokens", 64, "--output-tokens", 8, "--streams", 40, "--depth", depth]
    result = json.loads(snug("bench", folder, *flags, "--repeats", 3, "--json").stdout)

    assert (result["prefill"]["prompt_tokens"], result["batch"]["streams"]) == (64, 40)
    for test in ("prefill", "decode", "batch"):
        assert result[test]["tokens_per_second"] == result[test]["runs"][1] > 0
