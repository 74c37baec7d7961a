"""Compares snug with llama.cpp on the same GGUF file, in interleaved runs.

    python3 bench/compare.py LLAMA_CPP_BIN_FOLDER MODEL.gguf... [--ik IK_LLAMA_CPP_BIN_FOLDER]

Each round runs snug and then each peer, one test at a time, so that a slow spell of the machine
hits them all. A peer tries each of its settings in the first round, and keeps those that come near
its best. Its figure is that of its best setting. Run nothing else meanwhile.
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

# A setting that is slower than this share of the best in the first round is dropped.
CONTENDER = 0.9


@dataclass(frozen=True)
class Test:
    key: str
    snug_flags: str
    peer_command: str


TESTS = [
    Test("prefill", "--output-tokens 0 --streams 0", "llama-bench -p 512 -n 0"),
    Test("decode", "--prompt-tokens 0 --output-tokens 64 --streams 0", "llama-bench -p 0 -n 64"),
    Test(
        "batch",
        "--prompt-tokens 0 --output-tokens 0",
        "llama-batched-bench -c 4096 -npp 32 -ntg 32 -npl 16",
    ),
]


def output_of(command: list[str], with_log: bool = False) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    return result.stdout + (result.stderr if with_log else "")


def snug_speed(args: argparse.Namespace, model: Path, test: Test) -> float:
    flags = f"--json --repeats 1 --threads {args.threads} --depth {args.depth} {test.snug_flags}"
    result = json.loads(
        output_of([args.snug, "bench", str(model), "--device", args.device, *flags.split()])
    )
    return float(result[test.key]["tokens_per_second"])


def last_row(table: str) -> dict[str, str]:
    rows = [line.split("|") for line in table.splitlines() if line.startswith("|")]
    return {name.strip(): cell for name, cell in zip(rows[0], rows[-1], strict=False)}


@dataclass(frozen=True)
class Peer:
    name: str
    folder: Path
    is_ik: bool

    def settings(self, test: Test) -> list[str]:
        if self.is_ik:
            if test.key == "batch":
                return ["-rtr -fa on", "-fa on"]
            return ["-rtr 1 -fa 1", "-rtr 0 -fa 1"]
        return ["-fa on", "-fa off", *(["-fa on -kvu"] if test.key == "batch" else [])]

    def speed(self, args: argparse.Namespace, model: Path, test: Test, setting: str) -> float:
        program, *flags = f"{test.peer_command} -t {args.threads} {setting}".split()
        command = [str(self.folder / program), "-m", str(model), *flags]
        if test.key == "batch":
            return float(last_row(output_of(command, with_log=True))["S_TG t/s"])

        if args.depth and self.is_ik:
            command[command.index("-n") + 1] = "0"
            command += ["-gp", f"{args.depth},64"]
        elif args.depth:
            command += ["-d", str(args.depth)]

        results: Any = json.loads(output_of([*command, "-r", "1", "-o", "json"]))
        return float(results[-1]["avg_ts"])

    def can_run(self, args: argparse.Namespace, test: Test) -> bool:
        return not (self.is_ik and args.depth and test.key == "prefill")


def cell(ours: list[float], theirs: dict[str, list[float]]) -> str:
    best = max(theirs, key=lambda setting: median(theirs[setting]))
    ratios = [a / b for a, b in zip(ours, theirs[best], strict=True)]
    return (
        f"{median(theirs[best]):.1f} (`{best}`) "
        f"| **{median(ratios):.2f}** ({min(ratios):.2f} to {max(ratios):.2f})"
    )


def compare(args: argparse.Namespace, peers: list[Peer], model: Path, test: Test) -> str:
    ours: list[float] = []
    theirs: dict[Peer, dict[str, list[float]]] = {
        peer: {setting: [] for setting in peer.settings(test)}
        for peer in peers
        if peer.can_run(args, test)
    }

    for round_number in range(args.rounds):
        ours.append(snug_speed(args, model, test))

        for peer, speeds in theirs.items():
            for setting, runs in speeds.items():
                runs.append(peer.speed(args, model, test, setting))
                print(f"{ours[-1]:.1f}; {peer.name} {setting}: {runs[-1]:.1f}", file=sys.stderr)

            if round_number == 0:
                best = max(runs[0] for runs in speeds.values())
                theirs[peer] = {k: runs for k, runs in speeds.items() if runs[0] > CONTENDER * best}

    cells = " | ".join(cell(ours, speeds) for speeds in theirs.values())
    return f"| {model.stem} | {test.key} | {median(ours):.1f} | {cells} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("peer", type=Path, help="has llama-bench and llama-batched-bench")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--ik", type=Path, help="the same for ik_llama.cpp")
    parser.add_argument("--snug", default=str(BUILD / "snug"))
    parser.add_argument("--device", default="cpu", help="where snug runs")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--depth", type=int, default=0, help="tokens of context; skips the batch")
    parser.add_argument("--only", choices=[test.key for test in TESTS], action="append")
    args = parser.parse_args()

    peers = [Peer("llama.cpp", args.peer, is_ik=False)]
    if args.ik:
        peers.append(Peer("ik_llama.cpp", args.ik, is_ik=True))
    keys = args.only or ["prefill", "decode", *([] if args.depth else ["batch"])]

    print("| File | Test | snug |" + "".join(f" {peer.name} | Ratio (range) |" for peer in peers))
    print("|---|---|--:|" + "--:|--:|" * len(peers))
    for model in args.models:
        for test in TESTS:
            if test.key in keys:
                print(compare(args, peers, model, test), flush=True)


if __name__ == "__main__":
    main()
