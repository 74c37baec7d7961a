"""An elastic cluster answers as one process does, and says what it lacks."""

import json
import re
import resource
import socket
from pathlib import Path

import gguf_writing
import pytest
import tiny_catalog
import tiny_models
from elastic_support import SIZES, Cluster
from harness import MIB, REAL_MODEL, Server, snug
from test_same_answer import answers, requests

# Between them: windows, experts, recurrent states, and a selection that stages pass on.
QUICK = ["gpt-oss", "qwen3.5", "glm"]


def check_same_as_alone(model, folder, bodies, *flags, share=0.45):
    with Server(model, *SIZES, *flags) as server:
        alone, _ = answers(server, bodies, 1)

    with Cluster(model, folder, *flags) as cluster:
        cluster.split(share)
        assert len(cluster.stages()) > 1
        assert answers(cluster.head, bodies, len(bodies))[0] == alone

        again, cached = answers(cluster.head, bodies[:1] * 2, 1)
        assert again == alone[:1] * 2 and cached > 0
        assert cluster.metric("snug:pipeline_losses_total") == 0


@pytest.mark.parametrize(
    "name",
    [
        name if name in QUICK else pytest.param(name, marks=pytest.mark.slow)
        for name in tiny_catalog.MODELS
    ],
)
def test_logprobs_are_those_of_one_process(tiny, tmp_path, name):
    bodies = [body | {"max_tokens": 24} for body in requests(5)]
    layer_count = json.loads((tiny(name) / "config.json").read_text()).get("num_hidden_layers")
    check_same_as_alone(tiny(name), tmp_path, bodies, share=0.65 if layer_count == 2 else 0.45)


@pytest.mark.slow
def test_a_gguf_file(tiny, tmp_path):
    gguf_writing.write(tmp_path / "model.gguf", *gguf_writing.convert(tiny("llama3")))
    bodies = [body | {"max_tokens": 24} for body in requests(3)]
    check_same_as_alone(tmp_path / "model.gguf", tmp_path, bodies)


@pytest.mark.slow
def test_the_real_model_by_its_hub_name(real_model, tmp_path):
    bodies = [body | {"max_tokens": 8} for body in requests(3)]
    with Server(real_model, *SIZES) as server:
        alone, _ = answers(server, bodies, 1)

    with Cluster(REAL_MODEL, tmp_path, "--memory", "400MiB", lends=True) as cluster:
        cluster.join(memory=400 * MIB)
        cluster.wait_until_serving()
        assert all(device["stages"] for device in cluster.plan()["devices"])
        assert answers(cluster.head, bodies, len(bodies))[0] == alone


def test_workers_take_the_heads_flags_and_a_requests_settings(tiny, tmp_path):
    schema = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"type": "boolean"}}}
    bodies = [body | {"max_tokens": 24} for body in requests(4)]
    bodies[1] |= {"logit_bias": {"65": 4, "66": -4}}
    bodies[2] |= {"response_format": schema, "ignore_eos": False}

    model = tiny_models.write_model(
        tmp_path / "model", tiny_models.llama(hidden_size=96, intermediate_size=128)
    )
    flags = ["--kv-cache-dtype", "fp8", "--quantization", "int8", "--speculative", "ngram"]
    check_same_as_alone(model, tmp_path, bodies, *flags)


@pytest.mark.slow
def test_embeddings_whose_rows_take_many_messages(tmp_path):
    model = tiny_models.write_embedder(tmp_path / "model")
    inputs = ["short", "a longer text " * 40]
    with Server(model, *SIZES) as server:
        alone = server.post("/v1/embeddings", input=inputs)["data"]

    with Cluster(model, tmp_path) as cluster:
        cluster.split(0.5)
        assert len(cluster.stages()) > 1
        assert cluster.head.post("/v1/embeddings", input=inputs)["data"] == alone


def test_until_it_fits_the_head_says_how_much_is_missing(tiny, tmp_path):
    with Cluster(tiny(), tmp_path) as cluster:
        whole = cluster.wait_for_workers(0)["missing_bytes"]
        cluster.join(memory=whole - 1)
        shown = cluster.wait_for_workers(1)
        assert not shown["fits"] and 0 < shown["missing_bytes"] < whole

        said = re.search(r"missing ([\d.]+) MiB", shown["reason"])
        assert float(said[1]) == pytest.approx(shown["missing_bytes"] / MIB, abs=0.06)

        health = cluster.head.http.get("/health")
        refusal = cluster.head.http.post("/v1/completions", json={"prompt": "Hello"})
        assert (health.status_code, health.json()["reason"]) == (503, shown["reason"])
        assert (refusal.status_code, refusal.json()["error"]["message"]) == (503, shown["reason"])
        assert shown["reason"] in cluster.head.log and "ready after" not in cluster.head.log

        cluster.join(memory=shown["missing_bytes"])
        cluster.wait_until_serving()
        assert cluster.head.complete("Hello", max_tokens=3)["usage"]["completion_tokens"] == 3


def test_the_plan_shows_each_machine_and_one_that_is_not_needed_stands_by(tiny, tmp_path):
    with Cluster(tiny(), tmp_path) as cluster:
        memory = cluster.memory_for(0.75)
        workers = [cluster.join(memory=memory) for _ in range(3)]
        cluster.wait_until_serving()
        shown = cluster.wait_for_workers(3)

        head, *lent = shown["devices"]
        assert shown["models"][0]["pipeline_parallel_size"] == 2
        assert [device["machine"] for device in shown["devices"]] == [0, 1, 2, 3]
        assert head["stages"] == [] and head["bytes"]["weights"] == 0
        assert 0 < head["link_allowance_bytes"] < head["bytes"]["runtime"]

        for device in lent:
            assert (device["hostname"], device["address"]) == (socket.gethostname(), "127.0.0.1")
            assert device["total_bytes"] == sum(device["bytes"].values())
            assert device["total_bytes"] <= device["limit_bytes"] == memory
            assert bool(device["stages"]) == bool(device["total_bytes"])

        assert sorted(w.layers for w in workers if w.layers) == cluster.stages()
        assert sum(w.layers is None for w in workers) == 1


def test_the_head_lends_what_its_budget_leaves(tiny, tmp_path):
    body = requests()[0]
    with Server(tiny(), *SIZES) as server:
        alone = server.complete(**body)["choices"]

    with Cluster(tiny(), tmp_path) as cluster:
        part = cluster.memory_for(0.75)
        budget = cluster.plan()["devices"][0]["total_bytes"] + part

    with Cluster(tiny(), tmp_path, "--memory", f"{budget}B", lends=True) as cluster:
        cluster.join(memory=part)
        cluster.wait_until_serving()

        head, worker = cluster.plan()["devices"]
        assert head["stages"] and worker["stages"]
        assert head["total_bytes"] <= head["limit_bytes"] == budget
        assert cluster.head.complete(**body)["choices"] == alone


def test_a_head_that_holds_the_model_serves_alone(tiny, tmp_path):
    with Cluster(tiny(), tmp_path, sizes=[], lends=True) as cluster:
        cluster.wait_until_serving()
        assert cluster.stages() == [(0, 3)]
        assert cluster.head.complete("Hello", max_tokens=3)["usage"]["completion_tokens"] == 3


def set_address_space(pid, limit):
    resource.prlimit(pid, resource.RLIMIT_AS, (limit, limit))


@pytest.mark.measures_memory
@pytest.mark.slow
def test_a_worker_can_use_all_that_it_offers_under_an_address_space_limit(tiny, tmp_path):
    with Cluster(tiny(), tmp_path, "--max-total-tokens", 1 << 18) as cluster:
        whole = cluster.wait_for_workers(0)["missing_bytes"]
        probe = cluster.join(preexec_fn=lambda: set_address_space(0, whole))
        offered = cluster.wait_for_workers(1)["devices"][1]["limit_bytes"]
        probe.leave()

        limit = whole + (whole - offered) * 32 // 31 + 2 * MIB
        worker = cluster.join(preexec_fn=lambda: set_address_space(0, limit))
        cluster.wait_for(lambda: "serving layers" in worker.log or "warning" in worker.log)
        assert "warning" not in worker.log


@pytest.mark.measures_memory
@pytest.mark.slow
@pytest.mark.parametrize("lacks_only_runtime", [False, True])
def test_a_worker_whose_memory_has_gone_asks_for_less(tiny, tmp_path, lacks_only_runtime):
    with Cluster(tiny(), tmp_path, "--max-total-tokens", 1 << 18) as cluster:
        first = cluster.join()
        cluster.wait_until_serving()
        spare = cluster.join()
        spare.wait_for("standing by")

        whole = max(cluster.plan()["devices"][1:], key=lambda device: device["total_bytes"])
        stage = whole["total_bytes"] - whole["bytes"]["runtime"]
        left = stage + 12 * MIB if lacks_only_runtime else 64 * MIB

        mapped = Path(f"/proc/{spare.process.pid}/statm").read_text().split()[0]
        set_address_space(spare.process.pid, int(mapped) * resource.getpagesize() + left)
        first.leave()
        cluster.wait_for(lambda: spare.layers or "fewer layers" in spare.log)
        assert spare.layers != (0, 3)

        shown = cluster.wait_for(lambda: (now := cluster.plan())["missing_bytes"] and now)
        assert shown["devices"][1]["limit_bytes"] < left + 64 * MIB and spare.process.poll() is None

        cluster.join()
        cluster.wait_until_serving()
        assert cluster.head.complete("Hello", max_tokens=3)["usage"]["completion_tokens"] == 3


@pytest.mark.parametrize(
    ("source", "secret"),
    [("flag", "a short horse"), ("variable", "correct horse battery"), ("file", "another horse")],
)
def test_a_given_key_is_never_shown_and_a_short_one_gets_a_warning(tiny, tmp_path, source, secret):
    (tmp_path / "snug.yaml").write_text(f"version: 1\ncluster-key: {secret}\n")
    flags = {"flag": [f"--cluster-key={secret}"], "file": ["--config", tmp_path / "snug.yaml"]}
    env = {"SNUG_CLUSTER_KEY": secret} if source == "variable" else {}

    with Cluster(tiny(), tmp_path, *flags.get(source, []), env=env) as cluster:
        assert cluster.key is None and "same key in SNUG_CLUSTER_KEY" in cluster.head.log
        cluster.key = secret
        worker = cluster.join()
        cluster.wait_until_serving()
        assert "horse" not in cluster.logs() + json.dumps(cluster.plan())

        for running in cluster.head, worker:
            assert "horse" not in Path(f"/proc/{running.process.pid}/cmdline").read_text()
            assert ("this one is short" in running.log) == (len(secret) < 20)


def test_a_head_with_no_room_for_its_own_part_does_not_fit(tiny):
    done = snug("serve", tiny(), "--cluster", "127.0.0.1:0", "--memory", "64MiB", "--json")
    assert done.returncode == 3 and "a head needs" in done.stderr
    assert json.loads(done.stdout)["fits"] is False


def test_a_taken_port_is_named(tiny, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        state = {"XDG_STATE_HOME": str(tmp_path)}
        done = snug("serve", tiny(), "--port", 0, "--cluster", address, env=state)
    assert done.returncode == 1 and f"cannot listen on {address}" in done.stderr


KEY = ["--cluster-key", "a long passphrase"]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["serve", "MODEL", "--cluster", "7700"], 2, "--cluster: the address is not HOST:PORT"),
        (["serve", "MODEL", "--cluster", "127.0.0.1:65536"], 2, "not HOST:PORT"),
        (["serve", "MODEL", "--cluster", "127.0.0.1:0", "--tp", 2], 2, "splits the layers"),
        (["serve", "MODEL", "other", "--cluster", "127.0.0.1:0"], 2, "one model"),
        (["serve", "MODEL", "--head-only"], 2, "--cluster"),
        (["join", "127.0.0.1:1"], 2, "pass --cluster-key"),
        (["join", "127.0.0.1:1", KEY[1]], 2, "a key goes after --cluster-key"),
        (["join", KEY[1]], 2, "not HOST:PORT"),
        (["join", "127.0.0.1:0", *KEY], 2, "port 0"),
        (["join", "::1:1", *KEY], 2, "not HOST:PORT"),
        (["join", "127.0.0.1:1", "--cluster-key", "snug1-00"], 2, "36 hex digits"),
        (["join", "127.0.0.1:1", *KEY, "--device", "cpu,cpu"], 2, "one device"),
        (["join", "127.0.0.1:1", *KEY, "--memory", "20MiB"], 3, "too little to lend"),
    ],
)
def test_bad_commands_name_their_cause(tiny, words, status, message):
    done = snug(*(tiny() if word == "MODEL" else word for word in words))
    assert done.returncode == status and message in done.stderr, done.stderr
    assert KEY[1] not in done.stderr
