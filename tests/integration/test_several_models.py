"""Several models in one process, and several processes in one memory."""

import fcntl
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import tiny_models
from harness import MIB, Server, plan
from test_memory import check_peak, memory_cgroup
from test_same_answer import CONTEXT, requests

TEXTS = [f"Text number {number}. " * (1 + number) for number in range(12)]


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return tiny_models.write_embedder(tmp_path_factory.mktemp("embedder"))


def write_config(folder, models, **common):
    entries = [
        {"model": str(path), "served-model-name": name} | own
        for name, (path, own) in models.items()
    ]
    (folder / "snug.yaml").write_text(json.dumps({"version": 1, **common, "models": entries}))
    return folder / "snug.yaml"


def figure(server, metric, model):
    lines = server.http.get("/metrics").text
    return float(re.search(rf'^{metric}{{.*"{re.escape(str(model))}".*}} (\S+)$', lines, re.M)[1])


def ask(server, name, body):
    if "input" in body:
        return server.post("/v1/embeddings", model=name, **body)["data"]
    return server.complete(model=name, **body)["choices"]


def answers_alone(models, work):
    answers = {}
    for name, (path, own) in models.items():
        cache = ["--kv-cache-dtype", own.get("kv-cache-dtype", "auto")]
        with Server(path, "--max-model-len", CONTEXT, *cache) as server:
            answers[name] = [ask(server, name, body) for body in work[name]]
    return answers


def answers_together(server, work):
    with ThreadPoolExecutor(64) as pool:
        asked = {name: [pool.submit(ask, server, name, b) for b in work[name]] for name in work}
        return {name: [future.result() for future in asked[name]] for name in asked}


@pytest.mark.measures_memory
def test_two_chat_models_and_an_embedder_under_one_cgroup_limit(tiny, embedder, tmp_path):
    """Each share is one context, so the models borrow from each other and call pages back."""
    models = {
        "chat": (tiny("gpt-oss-mxfp4"), {"max-num-seqs": 10}),
        "coder": (tiny("qwen3.5"), {"max-num-seqs": 32, "kv-cache-dtype": "fp8"}),
        "embed": (embedder, {"max-num-seqs": 4}),
    }
    sizes = {"max-model-len": CONTEXT, "max-total-tokens": CONTEXT, "max-num-batched-tokens": 128}
    config = write_config(tmp_path, models, **sizes)
    work = {"chat": requests(), "coder": requests(), "embed": [{"input": text} for text in TEXTS]}
    alone = answers_alone(models, work)

    total = plan("--config", config)["devices"][0]["total_bytes"]
    with memory_cgroup(total) as enter, Server("--config", config, preexec_fn=enter) as server:
        assert server.http.get("/plan").json()["devices"][0]["limit_bytes"] == total
        for _ in range(2):
            assert answers_together(server, work) == alone
        assert figure(server, "vllm:num_preemptions_total", "coder") > 0
        check_peak(server)


def test_every_kind_of_cache_can_lie_in_shared_blocks(tiny, tmp_path):
    models = {name: (tiny(name), {}) for name in ["glm", "mistral", "llama-tied-f16", "mixtral"]}
    models["deepseek"] = (tiny("deepseek"), {"kv-cache-dtype": "fp8"})
    config = write_config(tmp_path, models, **{"max-model-len": CONTEXT, "max-total-tokens": 512})
    work = dict.fromkeys(models, requests(4))

    with Server("--config", config) as server:
        assert answers_together(server, work) == answers_alone(models, work)


def test_an_idle_models_pages_serve_a_busy_one(tiny):
    """Three prompts stay in the prefix cache, which is far more than the model's own share."""

    def cached_tokens(*models):
        flags = ["--max-model-len", 256, "--max-total-tokens", 256]
        with Server(*models, *flags) as server:
            for _ in range(2):
                asked = [
                    server.complete([first] * 170, model=str(models[0]), max_tokens=1)
                    for first in range(3)
                ]
        return [answer["usage"]["prompt_tokens_details"]["cached_tokens"] for answer in asked]

    assert cached_tokens(tiny("qwen3")) == [0, 0, 0]
    assert cached_tokens(tiny("qwen3"), tiny("qwen3-yarn"), tiny("llama")) == [160] * 3


def test_a_model_answers_while_another_has_a_long_queue(tiny):
    busy, quiet = str(tiny("qwen3")), str(tiny("llama"))
    endless = {"model": busy, "prompt": [1], "max_tokens": 2000, "ignore_eos": True, "n": 128}

    with (
        Server(busy, quiet, "--max-total-tokens", 2048) as server,
        server.http.stream("POST", "/v1/completions", json=endless | {"stream": True}) as stream,
    ):
        lines = stream.iter_lines()
        assert next(lines).startswith("data: ")
        answer = server.complete([2] * 1900, model=quiet, max_tokens=5, ignore_eos=True)
        assert answer["usage"]["completion_tokens"] == 5
        assert figure(server, "vllm:num_requests_waiting", busy) > 0


def test_models_share_scratch_and_the_room_for_bodies(tiny):
    def parts(*names):
        return plan(*map(tiny, names), "--max-num-batched-tokens", 4096)["devices"][0]["bytes"]

    first, second, both = parts("qwen3"), parts("llama"), parts("qwen3", "llama")
    assert both["weights"] == first["weights"] + second["weights"]
    assert both["scratch"] < 0.75 * (first["scratch"] + second["scratch"])
    assert both["requests"] < first["requests"] + second["requests"] - 24 * MIB


def test_names_and_keys_choose_the_model(tiny, embedder, tmp_path):
    models = {
        "embed": (embedder, {}),
        "chat": (tiny("qwen3"), {"max-model-len": 64}),
        "private": (tiny("llama"), {"api-key": "own-key"}),
    }
    with Server("--config", write_config(tmp_path, models), "--api-key", "common-key") as server:

        def call(key, path, **body):
            headers = {"Authorization": f"Bearer {key}"}
            return server.http.request(
                "POST" if body else "GET", path, headers=headers, json=body or None
            )

        def listed(key):
            return [model["id"] for model in call(key, "/v1/models").json()["data"]]

        def complete(key, **body):
            return call(key, "/v1/completions", prompt=[1] * 10, max_tokens=1, **body)

        assert (listed("common-key"), listed("own-key")) == (["embed", "chat"], ["private"])
        assert complete("common-key").json()["model"] == "chat"
        assert complete("own-key", model="private").json()["model"] == "private"
        assert complete("wrong-key", model="chat").status_code == 401
        assert complete("common-key", model="private").status_code == 404
        assert complete("own-key", model="chat").status_code == 404

        unknown = complete("common-key", model="gpt")
        assert unknown.status_code == 404 and "embed, chat" in unknown.text
        assert call("common-key", "/v1/completions", prompt=[1] * 100).status_code == 400
        assert call("own-key", "/v1/completions", prompt=[1] * 100).status_code == 200
    assert "own-key" not in server.log and "common-key" not in server.log


@pytest.mark.measures_memory
@pytest.mark.parametrize("pool", ["auto", 200_000])
def test_two_that_start_at_once_do_not_count_the_same_memory(tiny, tmp_path, pool):
    """Both plan for all of a cgroup. The second plans again, and shrinks or is refused."""
    flags = [tiny("qwen3"), "--memory", "400MiB", "--max-num-seqs", 256, "--max-total-tokens", pool]
    limit = plan(*flags)["devices"][0]["total_bytes"] * 7 // 4
    env = {"SNUG_MEMORY_LOCK": str(tmp_path / "lock")}

    with memory_cgroup(limit) as enter, (tmp_path / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        servers = [Server(*flags, env=env, wait=False, preexec_fn=enter) for _ in range(2)]
        try:
            for server in servers:
                server.wait_for(lambda log=server: "waiting for another snug" in log.log)
            fcntl.flock(lock, fcntl.LOCK_UN)
            statuses = sorted(map(ready_or_status, servers))
        finally:
            for server in servers:
                server.process.kill()
                server.process.wait()

    assert statuses == ([0, 0] if pool == "auto" else [0, 3])
    assert sum("planning again" in server.log for server in servers) == 1


def ready_or_status(server):
    while "ready after" not in server.log:
        try:
            return server.process.wait(0.05)
        except subprocess.TimeoutExpired:
            continue
    return 0
