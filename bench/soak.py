"""Abuses a server of its own, on loopback, under a memory limit equal to its plan (Linux only).

    PYTHONPATH=tools .venv/bin/python bench/soak.py [--seconds 1800]

The models are tiny, so that the load falls on the server. The clients come all at once, in waves.
It fails on a wrong or missing answer, on memory that grows, and on anything held at the end.
"""

import argparse
import collections
import contextlib
import json
import random
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tiny_models
from cgroups import CgroupUnavailable, MemoryCgroup
from served import SNUG, Served
from soak_clients import Clients
from soak_requests import CONTEXT

MIB = 1 << 20
EXIT_NO_CGROUP = 2

# The heap keeps the buffers of the most connections that were ever open, which chance decides.
RISE_MIB_MAX = 2

HELD = r"^(?:vllm:num_requests_(?:running|waiting)|snug:kv_used_tokens)\{.*\} (?!0$).*$"
PAUSES = r"^vllm:num_preemptions_total\{.*\} (\d+)$"


def write_config(folder: Path) -> Path:
    """The pool holds fewer tokens than the running requests want, so some are paused."""
    writer = tiny_models.write_model(folder / "writer", tiny_models.CONFIGS["qwen3"])
    embedder = tiny_models.write_embedder(folder / "embedder")
    config = {
        "version": 1,
        "device": "cpu",
        "max-model-len": CONTEXT,
        "max-total-tokens": CONTEXT,
        "max-num-seqs": 32,
        "max-num-batched-tokens": 256,
        "models": [{"model": str(m), "served-model-name": m.name} for m in (writer, embedder)],
    }
    (folder / "snug.yaml").write_text(json.dumps(config))
    return folder / "snug.yaml"


def planned_bytes(flags: list[str]) -> int:
    plan = json.loads(subprocess.check_output([SNUG, "plan", "--json", *flags]))
    return int(plan["devices"][0]["total_bytes"])


def run_client(clients: Clients, number: int, args: argparse.Namespace, began: float) -> list[str]:
    rng = random.Random(f"{args.seed} {number}")
    outcomes = []

    while time.monotonic() < began + args.seconds:
        try:
            outcomes.append(clients.visit(rng))
        except Exception as error:
            sys.stderr.write(f"client {number}, visit {len(outcomes)}: {error!r}\n")
            outcomes.append("FAILED")
        time.sleep((began - time.monotonic()) % args.wave_seconds)
    return outcomes


def run_load(server: Served, args: argparse.Namespace) -> tuple[list[str], list[float]]:
    """Returns every visit's outcome, and the resident memory at each second."""
    clients = Clients(int(server.url.rsplit(":", 1)[1]), random.Random(args.seed))
    began = time.monotonic()
    resident = []

    with ThreadPoolExecutor(args.clients) as pool:
        runs = [pool.submit(run_client, clients, n, args, began) for n in range(args.clients)]

        while not all(run.done() for run in runs):
            if server.process.poll() is not None:
                args.seconds = 0
                sys.exit(f"the server ended with {server.stop()}:\n{''.join(server.last_lines)}")

            # Without the pages of code, whose eviction could hide a leak.
            resident.append(server.status_mib("RssAnon"))
            if len(resident) % 60 == 0:
                print(f"{time.monotonic() - began:.0f} s: {resident[-1]:.1f} MiB", flush=True)
            time.sleep(1)
    return [outcome for run in runs for outcome in run.result()], resident


def metrics(server: Served) -> str:
    with urllib.request.urlopen(f"{server.url}/metrics") as response:
        return str(response.read().decode())


def still_held(server: Served, files_at_rest: int) -> list[str]:
    """Waits for the server to notice the last of those who left."""
    for _ in range(60):
        time.sleep(0.5)
        extra_files = server.open_files() - files_at_rest
        held: list[str] = re.findall(HELD, metrics(server), re.MULTILINE)
        held += [f"{extra_files} more open files"] * (extra_files > 0)
        if not held:
            break
    return held


def soak(server: Served, plan_mib: float, args: argparse.Namespace) -> list[str]:
    """Prints the figures, and returns the faults."""
    files_at_rest = server.open_files()
    outcomes, resident = run_load(server, args)
    faults = [f"still held: {line}" for line in still_held(server, files_at_rest)]

    half = len(resident) // 2
    early, late = max(resident[:half]), max(resident[half:])
    peak = server.status_mib("VmHWM") + server.status_mib("VmPTE")

    print(f"{len(outcomes):,} requests, {server.cpu_seconds():.0f} s of the server's CPU time")
    for outcome, count in collections.Counter(outcomes).most_common():
        print(f"{count:9,} {outcome}")
    print(f"{sum(map(int, re.findall(PAUSES, metrics(server), re.MULTILINE))):,} pauses")
    print(f"most data resident: {early:.1f} MiB in the first half, {late:.1f} in the second")
    print(f"peak with page tables: {peak:.1f} MiB; plan: {plan_mib:.1f} MiB")

    faults += ["some requests failed"] * ("FAILED" in outcomes)
    faults += ["resident memory grew"] * (late - early > RISE_MIB_MAX)
    return faults + ["the peak is above the plan"] * (peak > plan_mib)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1800)
    parser.add_argument("--clients", type=int, default=256)
    parser.add_argument("--wave-seconds", type=float, default=10, help="the time between waves")
    parser.add_argument("--threads", default="1", help="the server's compute threads")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-cgroup", action="store_true", help="only watch the memory")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        flags = ["--config", str(write_config(folder)), "--threads", args.threads]
        total = planned_bytes(flags)
        try:
            enter = None if args.no_cgroup else stack.enter_context(MemoryCgroup(total)).enter
        except CgroupUnavailable as error:
            print(f"{error}; run as root, or pass --no-cgroup")
            return EXIT_NO_CGROUP

        server = Served(*flags, preexec_fn=enter)
        stack.callback(server.stop)
        faults = soak(server, total / MIB, args)
        if status := server.stop():
            faults.append(f"the server stopped with status {status}")

    print("\n".join(faults) or "passed")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
