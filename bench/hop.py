"""Measures what a hop of an elastic cluster costs, on loopback and with 10 ms more of round trip.

    PYTHONPATH=tools .venv/bin/python bench/hop.py

Three thin layers, as wide as an 8B model's, run in one process, on one worker, and on three. The
same work is done in each, so a hop is half of the difference between the last two. Times are
medians of interleaved rounds.
"""

import contextlib
import json
import os
import random
import socket
import statistics
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

import tiny_models
from delay import DelayingRelay
from served import SNUG, Served

LAYERS = 3
SHAPE = {"hidden_size": 4096, "intermediate_size": 32, "num_hidden_layers": LAYERS}
HEADS = {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 64}

# A layer's cache is 128 MiB, so that a worker with this memory holds just one.
SIZES = ["--max-total-tokens", 524288, "--max-model-len", 1024, "--max-num-batched-tokens", 256]
ONE_LAYER = ["--memory", "290MiB"]

DELAYS_MS = [0, 10]
ROUNDS = 9
TOKENS = 40
PROMPT_TOKENS = 256


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def start_cluster(stack: contextlib.ExitStack, model: Path, workers: int, delay_ms: int) -> Served:
    port = free_port()
    called = DelayingRelay(port, delay_ms / 1000).port if delay_ms else port
    join = [str(SNUG), "join", f"127.0.0.1:{called}", "--threads", "1", "--device", "cpu"]

    for _ in range(workers):
        worker = subprocess.Popen(join + ONE_LAYER * (workers > 1), stderr=subprocess.DEVNULL)
        stack.enter_context(worker)
        stack.callback(worker.terminate)

    head = Served(model, *SIZES, "--cluster", f"127.0.0.1:{port}", "--head-only")
    stack.callback(head.stop)
    with urllib.request.urlopen(f"{head.url}/plan") as response:
        assert json.load(response)["models"][0]["pipeline_parallel_size"] == workers
    return head


def milliseconds(server: Served, prompt_tokens: int, max_tokens: int) -> float:
    prompt = random.choices(range(256), k=prompt_tokens)
    body = {"prompt": prompt, "max_tokens": max_tokens, "ignore_eos": True}

    start = time.perf_counter()
    urllib.request.urlopen(f"{server.url}/v1/completions", json.dumps(body).encode()).read()
    return 1000 * (time.perf_counter() - start)


def measure(server: Served) -> tuple[float, float]:
    """For one token, and for a prompt."""
    token = (milliseconds(server, 1, 1 + TOKENS) - milliseconds(server, 1, 1)) / TOKENS
    return token, milliseconds(server, PROMPT_TOKENS, 1)


def compare(model: Path) -> None:
    with contextlib.ExitStack() as stack:
        servers = {(0, 0): Served(model, *SIZES, "--device", "cpu")}
        stack.callback(servers[0, 0].stop)
        for delay in DELAYS_MS:
            for workers in (1, LAYERS):
                servers[workers, delay] = start_cluster(stack, model, workers, delay)

        rounds = [{key: measure(server) for key, server in servers.items()} for _ in range(ROUNDS)]

    def row(label: str, times: list[float]) -> None:
        print(f"{label:34}" + "".join(f"{value:12.2f} ms" for value in times))

    medians = {
        key: [statistics.median(r[key][i] for r in rounds) for i in (0, 1)] for key in servers
    }
    print(f"{'':34}{'a token':>15}{f'{PROMPT_TOKENS} at once':>15}")
    row("one process", medians[0, 0])

    for delay in DELAYS_MS:
        one, many = medians[1, delay], medians[LAYERS, delay]
        row(f"{delay} ms of delay, 1 worker", one)
        row(f"{delay} ms of delay, {LAYERS} workers", many)
        row("  each further hop", [(b - a) / (LAYERS - 1) for a, b in zip(one, many, strict=True)])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(XDG_CACHE_HOME=folder, SNUG_CLUSTER_KEY=os.urandom(16).hex())
        compare(
            tiny_models.write_model(Path(folder) / "model", tiny_models.llama(**SHAPE, **HEADS))
        )


if __name__ == "__main__":
    main()
