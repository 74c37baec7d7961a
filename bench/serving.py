"""Measures what a client of `snug serve` sees: speed, pauses, start-up, and a busy neighbour.

    python3 bench/serving.py [--rounds N] [--only TEST] MODEL [FLAG...]

The flags go to both `snug serve` and `snug bench`. Prompts are token ids, so a model with random
weights will do. Each round measures both sides of a comparison. Run nothing else meanwhile.
"""

import argparse
import contextlib
import json
import mmap
import random
import re
import selectors
import socket
import subprocess
import sys
import threading
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from statistics import median
from urllib.parse import urlsplit

from peak import MIB, SNUG, call, wait_until_ready

# As in `snug bench`.
ONE_STREAM_TOKENS = 128
STREAMS = 16
STREAM_TOKENS = 32

LONG_PROMPT_TOKENS = 2000
CONTEXT = 4096
TIMEOUT_SECONDS = 600


class Stream:
    """A streamed answer. It is parsed afterwards, as the client takes its time from the server."""

    def __init__(self, url: str, prompt_tokens: int, max_tokens: int) -> None:
        request = {
            "prompt": random.choices(range(256), k=prompt_tokens),
            "max_tokens": max_tokens,
            "temperature": 0,
            "ignore_eos": True,
            "stream": True,
            "stream_options": {"include_usage": True, "continuous_usage_stats": True},
        }
        body = json.dumps(request)
        address = urlsplit(url)
        head = f"POST /v1/completions HTTP/1.1\r\nHost: {address.netloc}\r\nConnection: close"

        self.received = bytearray()
        self.reads: list[tuple[int, float]] = []  # The bytes so far, and when.
        self.has_ended = False
        self.socket = socket.create_connection((address.hostname, address.port))
        self.socket.sendall(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())

    def read(self) -> None:
        data = self.socket.recv(1 << 16)
        self.received += data
        self.reads.append((len(self.received), time.perf_counter()))
        self.has_ended = not data

        if self.has_ended and b"data: [DONE]" not in self.received:
            sys.exit(f"a request failed: {self.received[-500:].decode(errors='replace')}")

    def token_times(self) -> list[float]:
        times: list[float] = []
        for count in re.finditer(rb'"completion_tokens":(\d+),', self.received):
            _, arrival = self.reads[bisect_left(self.reads, (count.end(), 0))]
            times += [arrival] * (int(count[1]) - len(times))
        return times


def read_streams(streams: list[Stream], until: Callable[[], bool] = lambda: False) -> None:
    with selectors.DefaultSelector() as selector:
        for stream in streams:
            selector.register(stream.socket, selectors.EVENT_READ, stream)

        while selector.get_map() and not until():
            for key, _ in selector.select(TIMEOUT_SECONDS) or sys.exit("the server went silent"):
                key.data.read()
                if key.data.has_ended:
                    selector.unregister(key.fileobj)
                    key.data.socket.close()


@contextlib.contextmanager
def running(command: list[str]) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def serve(args: argparse.Namespace) -> Iterator[str]:
    sizes = f"--port 0 --max-model-len {CONTEXT} --max-num-seqs {STREAMS}".split()

    with running([args.snug, "serve", *sizes, *args.words]) as server:
        url = wait_until_ready(server)

        # Its log of requests would fill the pipe.
        threading.Thread(target=list, args=[server.stderr], daemon=True).start()
        yield url


def http_speed(url: str, count: int, prompt_tokens: int, steps: int) -> float:
    """As `snug bench` times it: from when the last stream has its first token."""
    max_tokens = 1 + steps + 2 * (count - 1)
    streams = [Stream(url, prompt_tokens, max_tokens) for _ in range(count)]
    read_streams(streams)

    times = [stream.token_times() for stream in streams]
    last = max(times, key=lambda each: each[0])
    if min(each[-1] for each in times) < last[steps - 1]:
        sys.exit("the streams did not all run at once; give the server more room")
    return count * steps / (last[steps] - last[0])


def one_stream_speed(url: str) -> float:
    return http_speed(url, 1, 1, ONE_STREAM_TOKENS)


def bench_speed(args: argparse.Namespace, key: str, flags: str) -> float:
    command = [args.snug, "bench", *args.words, "--json", "--repeats", "1", "--prompt-tokens", "0"]
    output = subprocess.check_output([*command, *flags.split()])
    return float(json.loads(output)[key]["tokens_per_second"])


def spread(values: list[float]) -> str:
    return f"**{median(values):.2f}** ({min(values):.2f} to {max(values):.2f})"


def speed_row(
    title: str, rounds: int, measure: Callable[[], float], against: Callable[[], float]
) -> str:
    speeds: list[float] = []
    others: list[float] = []
    turns = [(measure, speeds), (against, others)]

    for number in range(rounds):
        for speed, results in turns[:: -1 if number % 2 else 1]:
            results.append(speed())

    ratios = [a / b for a, b in zip(speeds, others, strict=True)]
    return f"| {title} | {median(speeds):.1f} | {median(others):.1f} | {spread(ratios)} |"


def throughput(args: argparse.Namespace) -> list[str]:
    with serve(args) as url:
        one = speed_row(
            "One stream",
            args.rounds,
            lambda: one_stream_speed(url),
            lambda: bench_speed(args, "decode", f"--streams 0 --output-tokens {ONE_STREAM_TOKENS}"),
        )
        many = speed_row(
            f"{STREAMS} streams",
            args.rounds,
            lambda: http_speed(url, STREAMS, STREAM_TOKENS, STREAM_TOKENS),
            lambda: bench_speed(args, "batch", f"--streams {STREAMS} --output-tokens 0"),
        )
    head = "| Tokens a second | Through HTTP | `snug bench` | Ratio (range) |\n|---|--:|--:|--:|"
    return [head, one, many]


def interrupt_stream(url: str) -> tuple[float, float]:
    """The running stream's longest pause, and the long prompt's wait for its token."""
    stream = Stream(url, 1, CONTEXT - 1)
    read_streams([stream], until=lambda: len(stream.token_times()) >= 8)

    sent = time.perf_counter()
    newcomer = Stream(url, LONG_PROMPT_TOKENS, 1)
    read_streams([stream, newcomer], until=lambda: newcomer.has_ended)
    if stream.has_ended:
        sys.exit("the running stream ended before the long prompt was read")

    answered = newcomer.token_times()[0]
    read_streams([stream], until=lambda: stream.token_times()[-1] > answered)
    stream.socket.close()

    times = stream.token_times()
    return max(b - a for a, b in zip(times, times[1:], strict=False)), answered - sent


def pause(args: argparse.Namespace) -> list[str]:
    with serve(args) as url:
        rounds = [interrupt_stream(url) for _ in range(args.rounds)]
    return [
        f"| When {LONG_PROMPT_TOKENS:,} tokens of prompt arrive | Seconds (range) |\n|---|--:|",
        f"| A running stream's longest pause | {spread([pause for pause, _ in rounds])} |",
        f"| That prompt's first token | {spread([wait for _, wait in rounds])} |",
    ]


def first_token_seconds(args: argparse.Namespace) -> float:
    began = time.perf_counter()
    with serve(args) as url:
        stream = Stream(url, STREAM_TOKENS, 1)
        read_streams([stream])
    return stream.token_times()[0] - began


def touch_seconds(size: int) -> float:
    """In huge pages, as snug asks for them."""
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as memory:
        if hasattr(mmap, "MADV_HUGEPAGE"):
            memory.madvise(mmap.MADV_HUGEPAGE)

        began = time.perf_counter()
        memory[:: mmap.PAGESIZE] = bytes(len(range(0, size, mmap.PAGESIZE)))
        return time.perf_counter() - began


def start(args: argparse.Namespace) -> list[str]:
    # This first start also brings the files into the page cache.
    with serve(args) as url:
        size = call(f"{url}/plan")["devices"][0]["total_bytes"]

    rounds = [(first_token_seconds(args), touch_seconds(size)) for _ in range(args.rounds)]
    return [
        "| A warm start | Seconds (range) |\n|---|--:|",
        f"| From the command to the first token | {spread([first for first, _ in rounds])} |",
        f"| Touching the plan's {size / MIB:,.0f} MiB | {spread([touch for _, touch in rounds])} |",
        f"| A second plus twice that | {spread([1 + 2 * touch for _, touch in rounds])} |",
    ]


def speed_beside_busy_loop(url: str) -> float:
    with running([sys.executable, "-c", "while True: pass"]):
        return one_stream_speed(url)


def neighbour(args: argparse.Namespace) -> list[str]:
    with serve(args) as url:
        row = speed_row(
            "One stream",
            args.rounds,
            lambda: speed_beside_busy_loop(url),
            lambda: one_stream_speed(url),
        )
    head = "| Tokens a second | Beside a busy loop | Alone | Ratio (range) |\n|---|--:|--:|--:|"
    return [head, row]


TESTS = {test.__name__: test for test in (throughput, pause, start, neighbour)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--snug", default=str(SNUG))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=TESTS)
    parser.add_argument("words", nargs=argparse.PARSER, metavar="MODEL")
    args = parser.parse_args()

    tables = [test(args) for name, test in TESTS.items() if args.only in (None, name)]
    print("\n\n".join("\n".join(table) for table in tables))


if __name__ == "__main__":
    main()
