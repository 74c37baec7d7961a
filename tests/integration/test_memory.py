"""The promise: memory never goes above the plan, and the plan is not padded."""

import contextlib
import json
import random
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cgroups import CgroupUnavailable, MemoryCgroup
from harness import MIB, REAL_MODEL, Server, driver, plan, snug

pytestmark = pytest.mark.measures_memory

CLIENTS = 64
CONTEXT = 1024
PINNED = [
    *("--max-model-len", CONTEXT, "--max-total-tokens", 4096),
    *("--max-num-seqs", 32, "--max-num-batched-tokens", 256),
]


def test_engine_steps_allocate_nothing(tiny):
    output = subprocess.check_output([driver("allocation_driver"), tiny("qwen3")], timeout=120)
    counts = json.loads(output)

    assert counts["loading"] > 0, "the counter does not work"
    assert counts["tokens"] > 2000 and counts["pauses"] > 0 and counts["cached_tokens"] > 0
    assert (counts["stepping"], counts["newly_mapped"]) == (0, 0)


def status_bytes(server, key):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{key}:\s+(\d+) kB", status).group(1)) * 1024


def hang_up(server, body, after_bytes):
    text = json.dumps(body).encode()
    head = (
        f"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(text)}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", server.port), timeout=600) as connection:
        connection.sendall(head.encode() + text)
        if after_bytes:
            connection.recv(after_bytes)


def client(server, number, rounds):
    """Returns how many of its requests were answered in full."""
    rng = random.Random(number)
    answered = 0

    def post(expected, **options):
        response = server.http.post("/v1/completions", timeout=900, **options)
        assert response.status_code == expected, response.text[:300]
        return expected == 200

    for turn in range(rounds):
        short = [rng.randrange(256) for _ in range(30)]
        long = [rng.randrange(256) for _ in range(CONTEXT - 24 if number % 16 == 0 else 120)]
        endless = {"prompt": short, "max_tokens": 900, "ignore_eos": True}

        match (number + turn) % 8:
            case 0:
                answered += post(200, json={"prompt": long, "max_tokens": 16, "top_p": 0.9})
            case 1:
                answered += post(200, json={"prompt": long, "echo": True, "logprobs": 20})
            case 2:
                answered += post(200, json={"prompt": short, "stream": True, "user": "x" * 900_000})
            case 3:
                hang_up(server, endless | {"stream": True}, 100)
            case 4:
                hang_up(server, endless, 0)
            case 5:
                post(400, json={"prompt": "too long " * 100_000})
            case 6:
                post(413, content=b" " * (3 * MIB))
            case 7:
                messages = [{"role": "user", "content": f"Tell me about the number {number}."}]
                server.post("/v1/chat/completions", messages=messages, max_tokens=24, n=2)
                answered += 1
    return answered


def heavy_load(server, rounds):
    with ThreadPoolExecutor(CLIENTS) as pool:
        answered = sum(pool.map(lambda number: client(server, number, rounds), range(CLIENTS)))
    assert answered == CLIENTS * rounds // 2


def check_peak(server):
    device = server.http.get("/plan").json()["devices"][0]
    total, peak = device["total_bytes"], status_bytes(server, "VmHWM")
    print(f"plan {total / MIB:.1f} MiB, peak {peak / MIB:.1f} MiB")

    assert peak + status_bytes(server, "VmPTE") <= total
    assert total - peak <= 48 * MIB
    assert device["bytes"]["runtime"] <= 64 * MIB + total // 512


@contextlib.contextmanager
def memory_cgroup(limit):
    """Yields a function that moves its caller in."""
    try:
        group = MemoryCgroup(limit)
    except CgroupUnavailable as error:
        pytest.skip(str(error))

    with group:
        yield group.enter


def check_under_cgroup(model, rounds, **options):
    total = plan(model, *PINNED, **options)["devices"][0]["total_bytes"]

    with (
        memory_cgroup(total) as enter,
        Server(model, *PINNED, preexec_fn=enter, **options) as server,
    ):
        assert server.http.get("/plan").json()["devices"][0]["limit_bytes"] == total
        heavy_load(server, rounds)
        check_peak(server)


def test_peak_is_the_plan_at_rest_and_under_load(tiny):
    with Server(tiny("qwen3"), *PINNED) as server:
        check_peak(server)
        heavy_load(server, rounds=8)
        check_peak(server)


def test_it_holds_under_a_cgroup_limit_equal_to_the_total(tiny):
    check_under_cgroup(tiny("qwen3"), rounds=8)


def test_a_cgroup_one_page_smaller_is_refused_and_not_killed(tiny):
    total = plan(tiny(), *PINNED)["devices"][0]["total_bytes"]
    with memory_cgroup(total - 4096) as enter:
        result = snug("serve", tiny(), *PINNED, preexec_fn=enter)
    assert result.returncode == 3
    assert "cgroup" in result.stderr


@pytest.mark.slow
def test_real_model_from_its_download_on_under_a_cgroup_limit(tmp_path):
    check_under_cgroup(REAL_MODEL, rounds=1, env={"HF_HUB_CACHE": str(tmp_path)})
