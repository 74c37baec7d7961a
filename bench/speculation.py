"""Measures --speculative ngram against plain decoding, in interleaved runs of two servers.

    python3 bench/speculation.py [--repeats N] [MODEL [FLAG...]]

The speed is of decoding alone, from the first streamed token to the last. It fails if an answer
differs.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass

from peak import SNUG, wait_until_ready

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

CODE = """def load_orders(path, limit=100):
    orders = []
    with open(path, encoding="utf-8") as handle:
        for number, line in enumerate(handle):
            if number >= limit:
                break
            fields = line.strip().split(",")
            if len(fields) != 4:
                raise ValueError(f"line {number} has {len(fields)} fields")
            name, city, count, price = fields
            orders.append({"name": name, "city": city, "total": int(count) * float(price)})
    return orders


def total_by_city(orders):
    totals = {}
    for order in orders:
        totals[order["city"]] = totals.get(order["city"], 0) + order["total"]
    return sorted(totals.items(), key=lambda item: item[1], reverse=True)
"""

PROSE = (
    "The harbour town woke early on market days. Fishermen carried there crates up the stone "
    "steps, and the baker set out loaves that were still warm. By eight o'clock the square was "
    "full of voices. A teacher from the next village bought apples for her class, two brothers "
    "argued about the price of rope, and an old man sold honey from a wooden cart. When the church "
    "bell rang at noon, the stalls was packed away, and the gulls came down to look for scraps."
)

TASKS = {
    "edit code": f"Rewrite this code, renaming load_orders to read_orders.\n\n```python\n{CODE}```",
    "edit prose": f"Fix the grammar in this text, and change nothing else:\n\n{PROSE}",
    "story": "Write a story about a lighthouse keeper who finds a map.",
    "explain": "Explain how vaccines work.",
    "new code": "Write a Python function that merges two sorted lists, and explain it.",
}

# A small model that decodes greedily falls into loops, which would flatter drafting.
TEMPERATURES = {"story": 0.8, "explain": 0.8, "new code": 0.8}


@dataclass
class Run:
    text: str
    tokens: int
    speed: float


@contextlib.contextmanager
def serve(*words: str) -> Iterator[str]:
    command = [str(SNUG), "serve", "--port", "0", "--max-model-len", "2048", *words]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = wait_until_ready(server)
            yield url
        finally:
            server.terminate()
            server.communicate()


def ask(url: str, task: str, seed: int) -> Run:
    body = {
        "messages": [{"role": "user", "content": TASKS[task]}],
        "max_tokens": 220,
        "temperature": TEMPERATURES.get(task, 0),
        "seed": seed,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    text, tokens, times = "", 0, []

    with urllib.request.urlopen(f"{url}/v1/chat/completions", json.dumps(body).encode()) as lines:
        for chunk in (json.loads(line[6:]) for line in lines if line.startswith(b"data: {")):
            if chunk.get("usage"):
                tokens = chunk["usage"]["completion_tokens"]
            elif piece := chunk["choices"][0]["delta"].get("content"):
                text += piece
                times.append(time.perf_counter())

    return Run(text, tokens, (tokens - 1) / (times[-1] - times[0]))


def compare(task: str, urls: list[str], repeats: int) -> None:
    plain: list[Run] = []
    drafting: list[Run] = []

    for seed in range(repeats):
        turns = list(zip(urls, (plain, drafting), strict=True))
        for url, runs in turns[:: -1 if seed % 2 else 1]:
            runs.append(ask(url, task, seed))
        if plain[-1].text != drafting[-1].text:
            sys.exit(f"{task}: the answers differ")

    ratios = sorted(new.speed / old.speed for old, new in zip(plain, drafting, strict=True))
    speeds = [statistics.median(run.speed for run in runs) for runs in (plain, drafting)]
    print(
        f"{task:<11} {statistics.median(run.tokens for run in plain):>6.0f} "
        f"{speeds[0]:>9.1f} {speeds[1]:>9.1f} {statistics.median(ratios):>6.2f}"
        f"  ({ratios[0]:.2f} to {ratios[-1]:.2f})",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("words", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    words = options.words or [MODEL]

    with serve(*words) as plain, serve(*words, "--speculative", "ngram") as drafting:
        print(f"{'task':<11} {'tokens':>6} {'plain/s':>9} {'ngram/s':>9} {'ratio':>6}")
        for task in TASKS:
            compare(task, [plain, drafting], options.repeats)


if __name__ == "__main__":
    main()
