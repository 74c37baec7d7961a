"""Measures two ranks of one thread each against one process of one thread, in interleaved runs.

    python3 bench/cluster.py [--rounds N] [--only pipeline|tensor] MODEL [FLAG...]

Prompts are token ids, so a model with random weights will do. It needs two free cores, and fails
if a median ratio is under the target.

For the ceiling, two separate one-thread servers run at once, and the slower one counts twice, as
the slower rank sets the pace. For the pipeline each has half of the streams, as a step has there.
"""

import argparse
import contextlib
import json
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import median

from served import Served
from serving import STREAM_TOKENS, STREAMS, Stream, http_speed, read_streams, spread

TARGET = 1.6
PROMPT_TOKENS = 512
SIZES = ["--max-model-len", 2048, "--max-num-seqs", STREAMS, "--max-total-tokens", 4096]


def decode_speed(url: str) -> float:
    return http_speed(url, STREAMS, STREAM_TOKENS, STREAM_TOKENS)


def half_decode_speed(url: str) -> float:
    return http_speed(url, STREAMS // 2, STREAM_TOKENS, STREAM_TOKENS)


def prefill_speed(url: str) -> float:
    start = time.perf_counter()
    stream = Stream(url, PROMPT_TOKENS, 1)
    read_streams([stream])
    return PROMPT_TOKENS / (stream.token_times()[0] - start)


@dataclass(frozen=True)
class Test:
    title: str
    flag: str
    speed: Callable[[str], float]
    speed_apart: Callable[[str], float]  # Of each of two servers.


TESTS = {
    "pipeline": Test(f"{STREAMS} streams", "--pp", decode_speed, half_decode_speed),
    "tensor": Test(f"Prefill of {PROMPT_TOKENS}", "--tp", prefill_speed, prefill_speed),
}


@contextlib.contextmanager
def serve(words: list[str], ranks: int, *flags: object) -> Iterator[str]:
    server = Served(*SIZES, *words, *flags)
    try:
        with urllib.request.urlopen(f"{server.url}/plan") as answer:
            if len(json.load(answer)["devices"]) != ranks:
                sys.exit(f"it did not start {ranks} ranks:\n{''.join(server.last_lines)}")

        read_streams([Stream(server.url, 8, 2)])
        yield server.url
    finally:
        server.stop()


def ceiling(test: Test, servers: list[str]) -> float:
    with ThreadPoolExecutor() as threads:
        return len(servers) * min(threads.map(test.speed_apart, servers))


def compare(test: Test, alone: str, other: str, split: str, rounds: int) -> bool:
    """Prints a row, and says whether it reaches the target."""
    speeds: dict[str, list[float]] = {alone: [], split: []}
    ceilings: list[float] = []

    for number in range(rounds):
        for url in [alone, split][:: -1 if number % 2 else 1]:
            speeds[url].append(test.speed(url))
        ceilings.append(ceiling(test, [alone, other]) / speeds[alone][-1])

    ratios = [two / one for one, two in zip(speeds[alone], speeds[split], strict=True)]
    medians = f"{median(speeds[alone]):.1f} | {median(speeds[split]):.1f}"
    title = f"{test.title}, `{test.flag} 2`"
    print(f"| {title} | {medians} | {spread(ratios)} | {spread(ceilings)} |", flush=True)
    return median(ratios) >= TARGET


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=TESTS)
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="MODEL [FLAG...]")
    args = parser.parse_args()
    if not args.words:
        parser.error("name a model")

    print("| Tokens a second | One thread | Two ranks | Ratio (range) | Ceiling |")
    print("|---|--:|--:|--:|--:|")
    reached = True
    with serve(args.words, 1) as alone, serve(args.words, 1) as other:
        for test in [TESTS[args.only]] if args.only else TESTS.values():
            with serve(args.words, 2, test.flag, 2) as split:
                reached &= compare(test, alone, other, split, args.rounds)

    if not reached:
        sys.exit(f"a ratio is under {TARGET}")


if __name__ == "__main__":
    main()
