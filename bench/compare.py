"""Compares snug with llama.cpp on the same weights, in interleaved runs.

    python3 bench/compare.py MODEL_FOLDER MODEL.gguf LLAMA_CPP_BIN_FOLDER

Each round runs snug and then every setting of the peer, one test at a time, so that a slow spell of
the machine hits both. The peer's figure is that of its best setting. Run nothing else meanwhile.
"""

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

BUILD = Path(__file__).resolve().parents[1] / "build"
FLASH_ATTENTION = ["-fa on", "-fa off"]


@dataclass(frozen=True)
class Test:
    title: str
    key: str
    snug_flags: str
    peer_command: str
    peer_settings: list[str]
    peer_field: str


TESTS = [
    Test(
        "Prefill, 512 tokens",
        "prefill",
        "--output-tokens 0 --streams 0",
        "llama-bench -p 512 -n 0 -r 1 -o jsonl",
        FLASH_ATTENTION,
        "avg_ts",
    ),
    Test(
        "One stream, 128 tokens",
        "decode",
        "--prompt-tokens 0 --streams 0",
        "llama-bench -p 0 -n 128 -r 1 -o jsonl",
        FLASH_ATTENTION,
        "avg_ts",
    ),
    Test(
        "16 streams, 32 tokens each",
        "batch",
        "--prompt-tokens 0 --output-tokens 0",
        "llama-batched-bench -c 4096 -npp 32 -ntg 32 -npl 16 --output-format jsonl",
        [*FLASH_ATTENTION, "-fa on -kvu"],
        "speed_tg",
    ),
]


def last_json(command: list[str]) -> Any:
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return json.loads([line for line in output.splitlines() if line.startswith("{")][-1])


def snug_speed(args: argparse.Namespace, test: Test) -> float:
    command = [args.snug, "bench", args.model, "--json", "--repeats", "1"]
    result = last_json([*command, "--threads", args.threads, *test.snug_flags.split()])
    return float(result[test.key]["tokens_per_second"])


def peer_speed(args: argparse.Namespace, test: Test, setting: str) -> float:
    program, *flags = f"{test.peer_command} {setting}".split()
    result = last_json([str(args.peer / program), "-m", args.gguf, "-t", args.threads, *flags])
    return float(result[test.peer_field])


def compare(args: argparse.Namespace, test: Test) -> str:
    ours: list[float] = []
    theirs: dict[str, list[float]] = {setting: [] for setting in test.peer_settings}

    for _ in range(args.rounds):
        ours.append(snug_speed(args, test))
        for setting, speeds in theirs.items():
            speeds.append(peer_speed(args, test, setting))
        latest = ", ".join(f"{setting} {speeds[-1]:.1f}" for setting, speeds in theirs.items())
        print(f"{test.title}: snug {ours[-1]:.1f}; llama.cpp {latest}", file=sys.stderr)

    best = max(theirs, key=lambda setting: median(theirs[setting]))
    ratios = [a / b for a, b in zip(ours, theirs[best], strict=True)]
    return (
        f"| {test.title} | {median(ours):.1f} | {median(theirs[best]):.1f} (`{best}`) "
        f"| **{median(ratios):.2f}** ({min(ratios):.2f} to {max(ratios):.2f}) |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model", help="a safetensors model")
    parser.add_argument("gguf", help="a GGUF of the same shape and type")
    parser.add_argument("peer", type=Path, help="has llama-bench and llama-batched-bench")
    parser.add_argument("--snug", default=str(BUILD / "snug"))
    parser.add_argument("--threads", default="2")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=[test.key for test in TESTS])
    args = parser.parse_args()

    rows = [compare(args, test) for test in TESTS if args.only in (None, test.key)]
    print(
        "| Tokens a second | snug | llama.cpp | Ratio (range) |\n|---|--:|--:|--:|", *rows, sep="\n"
    )


if __name__ == "__main__":
    main()
