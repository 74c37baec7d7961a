"""Machines die, freeze, leave and come back, and no request is lost."""

import contextlib
import json
import os
import random
import shutil
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import tiny_models
from elastic_support import SIZES, Cluster
from harness import Server
from namespaces import Lan

LAYERS = 6
PATIENCE = ["--cluster-timeout", 2]

BODIES = [
    {
        "prompt": random.Random(number).choices(range(256), k=20 + 50 * number),
        "max_tokens": 300,
        "temperature": number % 2,
        "frequency_penalty": 0.1,
        "seed": number,
        "logprobs": 1,
        "ignore_eos": True,
        "stream": True,
    }
    for number in range(4)
]


def stream(server, body, on_token=lambda count: None):
    """Its text, and each token's logprob."""
    text, logprobs = "", []
    with server.http.stream("POST", "/v1/completions", json=body) as response:
        assert response.status_code == 200, response.read()
        for line in response.iter_lines():
            if line.startswith("data: {"):
                event = json.loads(line.removeprefix("data: "))
                assert "error" not in event, event
                text += event["choices"][0]["text"]
                logprobs += (event["choices"][0]["logprobs"] or {}).get("token_logprobs", [])
                on_token(len(logprobs))
    return text, logprobs


@contextlib.contextmanager
def streams(server, past_token):
    """Enters once every stream has begun and one has that many tokens. Gives their futures."""
    reached = [threading.Event() for _ in BODIES]

    def run(number):
        def on_token(count):
            if count >= (past_token if number == 0 else 1):
                reached[number].set()

        try:
            return stream(server, BODIES[number], on_token)
        finally:
            reached[number].set()

    with ThreadPoolExecutor(len(BODIES)) as pool:
        futures = [pool.submit(run, number) for number in range(len(BODIES))]
        assert all(event.wait(120) for event in reached)
        yield futures


def results(futures):
    return [future.result() for future in futures]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    config = tiny_models.llama(num_hidden_layers=LAYERS)
    return tiny_models.write_model(tmp_path_factory.mktemp("deep"), config)


def answers_alone(model):
    with Server(model, *SIZES) as server:
        return [stream(server, body) for body in BODIES]


@pytest.fixture(scope="module")
def undisturbed(model):
    return answers_alone(model)


def serve_on_pairs(cluster, count, hosts=None):
    """Workers that hold two layers each. Gives their memory too."""
    memory = cluster.memory_for(2.5 / LAYERS)
    workers = [cluster.join(memory=memory, host=host) for host in hosts or [None] * count]
    cluster.wait_for_workers(count)
    cluster.wait_until_serving()
    return workers, memory


def holder(workers, layer):
    return next(w for w in workers if w.layers and w.layers[0] <= layer < w.layers[1])


@pytest.mark.parametrize(
    "fault", ["freeze", *(pytest.param(name, marks=pytest.mark.slow) for name in ["kill", "leave"])]
)
def test_a_spare_takes_over_only_the_lost_layers(model, tmp_path, undisturbed, fault):
    with Cluster(model, tmp_path, *PATIENCE) as cluster:
        workers, _ = serve_on_pairs(cluster, 4)
        victim = holder(workers, 2)

        with streams(cluster.head, 5) as futures:
            getattr(victim, fault)()
        assert results(futures) == undisturbed

        cluster.wait_for(lambda: "serving again" in cluster.head.log)
        assert f"with 2 of its {LAYERS} layers to load" in cluster.head.log
        assert [worker.log.count("serving layers") for worker in workers] == [1] * 4

        if fault == "freeze":
            victim.thaw()
            cluster.wait_for(lambda: victim.layers is None)
            assert cluster.wait_for_workers(4)["fits"]


@pytest.mark.slow
def test_recurrent_states_are_replayed_too(tiny, tmp_path):
    alone = answers_alone(tiny("qwen3.5"))
    with Cluster(tiny("qwen3.5"), tmp_path) as cluster:
        victim = holder(cluster.split(0.45), 0)

        with streams(cluster.head, 40) as futures:
            victim.kill()
            cluster.join()
        assert results(futures) == alone


def test_without_a_spare_requests_get_503_until_a_machine_joins(model, tmp_path, undisturbed):
    with Cluster(model, tmp_path) as cluster:
        workers, memory = serve_on_pairs(cluster, 3)

        with streams(cluster.head, 5) as futures:
            workers[0].kill()
            missing = cluster.wait_for_workers(2)["missing_bytes"]
            refusal = cluster.head.http.post("/v1/completions", json={"prompt": "Hello"})

            assert 0 < missing <= memory
            assert refusal.status_code == 503 and "is missing" in refusal.text
            assert cluster.head.http.get("/health").status_code == 503
            successor = cluster.join(memory=memory, folder=workers[0].folder)

        assert results(futures) == undisturbed
        cluster.wait_until_serving()
        assert stream(cluster.head, BODIES[0]) == undisturbed[0]
        assert "0 B came from the head" in successor.log


@pytest.mark.slow
def test_two_losses_at_once_one_in_the_load_and_one_in_the_replay(model, tmp_path, undisturbed):
    with Cluster(model, tmp_path, "--cluster-timeout", 3600) as cluster:
        workers, memory = serve_on_pairs(cluster, 5)
        first, second, last = (holder(workers, layer) for layer in (0, 2, 4))
        stuck = next(worker for worker in workers if not worker.layers)
        stuck.freeze()

        with streams(cluster.head, 5) as futures:
            last.freeze()
            first.kill()
            second.kill()
            cluster.wait_for_workers(3)
            cluster.wait_for(lambda: sum(bool(worker.layers) for worker in workers) == 4)

            stuck.kill()
            cluster.wait_for(lambda: cluster.plan()["missing_bytes"])
            successor = cluster.join(memory=memory)
            successor.wait_for("serving layers")

            last.thaw()
            cluster.wait_for(lambda: "serving again" in cluster.head.log)
            successor.kill()
            cluster.join(memory=memory)
        assert results(futures) == undisturbed


@pytest.mark.slow
def test_a_worker_whose_disk_hangs_is_sent_away(model, tmp_path, undisturbed, monkeypatch):
    monkeypatch.setenv("SNUG_MEMORY_LOCK", str(tmp_path))
    copy = shutil.copytree(model, tmp_path / "copy")

    with Cluster(model, tmp_path, "--cluster-stall-timeout", 10) as cluster:
        first = cluster.join()
        cluster.wait_until_serving()
        hanging = cluster.join("--model", copy)
        hanging.wait_for("standing by")

        # To open a pipe waits for ever.
        (copy / "model.safetensors").unlink()
        os.mkfifo(copy / "model.safetensors")

        with streams(cluster.head, 5) as futures:
            first.kill()
            assert hanging.wait() == 1 and "its load got nowhere in 10 s" in hanging.log
            cluster.join()
        assert results(futures) == undisturbed


@pytest.mark.parametrize("moment", ["before the load", "during the load"])
def test_layers_of_an_overwritten_model_are_never_mixed_in(model, tmp_path, undisturbed, moment):
    config = tiny_models.llama(num_hidden_layers=LAYERS)
    tuned = {name: weights * 1.1 for name, weights in tiny_models.random_weights(config).items()}
    tuned = tiny_models.write_model(tmp_path / "tuned", config, tuned) / "model.safetensors"
    served = shutil.copytree(model, tmp_path / "served") / "model.safetensors"

    with Cluster(served.parent, tmp_path, "--cluster-timeout", 3600) as cluster:
        workers, _ = serve_on_pairs(cluster, 4)
        spare = next(worker for worker in workers if not worker.layers)
        if moment == "during the load":
            spare.freeze()
            holder(workers, 2).kill()
            cluster.wait_for_workers(3)

        original = served.rename(tmp_path / "original")
        tuned.rename(served)
        if moment == "before the load":
            holder(workers, 2).kill()
        spare.thaw()

        cluster.wait_for(lambda: spare.layers or not cluster.plan()["fits"])
        refusal = cluster.head.http.post("/v1/completions", json={"prompt": "Hello"})
        assert refusal.status_code == 503 and "files have changed" in refusal.text, cluster.logs()

        original.replace(served)
        cluster.wait_until_serving()
        assert stream(cluster.head, BODIES[0]) == undisturbed[0]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_workers_rejoin_a_restarted_head_with_their_layers(model, tmp_path, undisturbed):
    with Cluster(model, tmp_path, port=free_port()) as cluster:
        workers, _ = serve_on_pairs(cluster, 3)
        key = cluster.key

        cluster.kill_head()
        for worker in workers:
            worker.wait_for("lost the head")
        cluster.start_head(cluster.port)
        cluster.wait_until_serving()

        assert cluster.key == key
        assert stream(cluster.head, BODIES[1]) == undisturbed[1]
        assert [worker.log.count("serving layers") for worker in workers] == [1] * 3


@pytest.mark.slow
def test_workers_follow_a_head_that_restarts_with_another_model(model, tiny, tmp_path):
    with Server(tiny("qwen3"), *SIZES) as server:
        alone = stream(server, BODIES[0])

    with Cluster(model, tmp_path, port=free_port()) as cluster:
        cluster.join()
        cluster.wait_until_serving()

        cluster.kill_head()
        cluster.model = tiny("qwen3")
        cluster.start_head(cluster.port)
        cluster.wait_until_serving()
        assert stream(cluster.head, BODIES[0]) == alone


@pytest.mark.slow
def test_a_head_that_was_frozen_takes_its_workers_back(model, tmp_path, undisturbed):
    with Cluster(model, tmp_path, "--cluster-timeout", 1) as cluster:
        workers, _ = serve_on_pairs(cluster, 3)

        with streams(cluster.head, 5) as futures:
            cluster.head.process.send_signal(signal.SIGSTOP)
            try:
                for worker in workers:
                    worker.wait_for("lost the head")
            finally:
                cluster.head.process.send_signal(signal.SIGCONT)
        assert results(futures) == undisturbed


def test_the_head_stops_while_a_step_is_with_a_frozen_worker(model, tmp_path):
    with Cluster(model, tmp_path, "--cluster-timeout", 3600, "--shutdown-timeout", 0) as cluster:
        worker = cluster.join()
        cluster.wait_until_serving()
        worker.freeze()

        with cluster.head.http.stream("POST", "/v1/completions", json=BODIES[0]):
            cluster.head.process.terminate()
            assert cluster.head.process.wait(60) == 0


@pytest.mark.slow
def test_twenty_seeded_faults_across_namespaces(model, tmp_path, undisturbed):
    rng = random.Random(5)
    faults = rng.sample(["kill", "freeze", "partition"] * 7, 20)
    late_count = 0

    with Lan() as lan:
        own, hosts = lan.host(), [lan.host() for _ in range(4)]
        with own.inside(), Cluster(model, tmp_path, *PATIENCE, listen=own.address) as cluster:
            workers, memory = serve_on_pairs(cluster, 4, hosts)

            for fault in faults:
                stream(cluster.head, BODIES[0] | {"max_tokens": 1})
                losses = cluster.metric("snug:pipeline_losses_total")
                victim = holder(workers, rng.randrange(LAYERS))
                number = workers.index(victim)
                host = hosts[number]

                with streams(cluster.head, rng.randrange(1, 40)) as futures:
                    {"kill": victim.kill, "freeze": victim.freeze, "partition": host.cut}[fault]()
                assert results(futures) == undisturbed, fault

                # One that came after the last token does not count.
                if cluster.metric("snug:pipeline_losses_total") == losses:
                    faults.append(fault)
                    late_count += 1
                    assert late_count < 20

                if fault == "kill":
                    workers[number] = cluster.join(memory=memory, host=host, folder=victim.folder)
                workers[number].thaw()
                host.mend()
                cluster.wait_for_workers(4)
                cluster.wait_for(lambda: sum(w.layers is None for w in workers) == 1)


@pytest.mark.slow
def test_a_slow_link_is_no_freeze(tmp_path):
    """Its largest tensor takes longer to arrive than the head bears silence."""
    config = tiny_models.llama(vocab_size=16000, num_hidden_layers=1, tie_word_embeddings=True)
    wide = tiny_models.write_model(tmp_path / "wide", config)

    with Lan() as lan:
        own, other = lan.host(), lan.host()
        lan.switch.run_or_skip(
            f"tc qdisc replace dev {other.port} root tbf rate 3mbit burst 16kb latency 200ms"
        )
        with own.inside(), Cluster(wide, tmp_path, *PATIENCE, listen=own.address) as cluster:
            worker = cluster.join(host=other)
            cluster.wait_for(lambda: worker.layers or " is out" in cluster.head.log)
            assert " is out" not in cluster.head.log


def test_a_worker_finds_its_head_by_the_beacon(tiny, tmp_path):
    with Lan() as lan:
        own, other = lan.host(), lan.host()
        with own.inside(), Cluster(tiny(), tmp_path, listen="0.0.0.0") as cluster:
            assert cluster.address == f"{own.address}:{cluster.port}"

            cluster.join(host=other, finds_head=True)
            cluster.wait_until_serving()
            assert cluster.plan()["devices"][1]["address"] == other.address
