"""Measures what requests cost at a usual size, at ten times that, and past a limit (Linux only).

    PYTHONPATH=tools .venv/bin/python bench/growth.py TOKENIZER.json TEMPLATE.jinja [--only WORD]

The model is one tiny layer, so that the cost is the server's own. Time is the least CPU time of
several tries, and memory is the pages that the request touches. A ratio of 10 is in step with the
input, and one of 100 is quadratic; fixed costs make it smaller.
"""

import argparse
import ctypes
import json
import re
import shutil
import sys
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

import tiny_models
from growth_cases import CASES, COMPLETIONS, REFUSALS, Case
from served import Served

TRIES = 5
TIMES = 10
RATIO_MAX = 20
PR_SET_THP_DISABLE = 41


def write_model(folder: Path, tokenizer: Path) -> Path:
    content = json.loads(tokenizer.read_text())
    vocab_size = len(content["model"]["vocab"]) + len(content["added_tokens"])
    shape = {"hidden_size": 16, "num_attention_heads": 1, "num_key_value_heads": 1}

    tiny_models.write_model(
        folder, tiny_models.llama(vocab_size=vocab_size, num_hidden_layers=1, **shape)
    )
    shutil.copy(tokenizer, folder / "tokenizer.json")
    return folder


def ask(server: Served, path: str, body: bytes) -> str | None:
    """Returns the refusal. A prompt is known to be too long only once all else has been done."""
    try:
        with urllib.request.urlopen(server.url + path, body) as response:
            response.read()
    except urllib.error.HTTPError as error:
        message: str = json.load(error)["error"]["message"]
        return None if "prompt is too long" in message else message
    return None


def seconds(server: Served, path: str, body: bytes) -> float:
    start = server.cpu_seconds()
    ask(server, path, body)
    return server.cpu_seconds() - start


def touched_mib(server: Served, path: str, body: bytes) -> float:
    process = Path(f"/proc/{server.process.pid}")
    (process / "clear_refs").write_text("2")
    ask(server, path, body)

    # A mapping with no file has nothing after its inode but perhaps a name in brackets.
    unnamed = r"^\S+ \S+ \S+ \S+ 0 .*?^Referenced: +(\d+)"
    sizes = re.findall(unnamed, (process / "smaps").read_text(), re.MULTILINE | re.DOTALL)
    return sum(map(int, sizes)) / 1024


def report(server: Served, case: Case) -> bool:
    sizes = [case.usual, TIMES * case.usual]
    bodies = [json.dumps(case.body(size), ensure_ascii=False).encode() for size in sizes]
    print(f"| {case.name} | {case.usual:,} |", end=" ")

    for body in bodies:
        if refusal := ask(server, case.path, body):
            print(f"refused: {refusal} |")
            return False

    tries = [[seconds(server, case.path, body) for body in bodies] for _ in range(TRIES)]
    milliseconds = [1000 * min(column) for column in zip(*tries, strict=True)]
    memory = [touched_mib(server, case.path, body) for body in bodies]

    for usual, large in (milliseconds, memory):
        print(f"{usual:.1f} | {large:.1f} | {large / usual:.1f} |", end=" ")
    print(flush=True)
    return all(large <= RATIO_MAX * usual for usual, large in (milliseconds, memory))


def report_refusal(server: Served, name: str) -> bool:
    refusal = ask(server, COMPLETIONS, REFUSALS[name])
    least = min(seconds(server, COMPLETIONS, REFUSALS[name]) for _ in range(TRIES))
    print(f"| {name} | {1000 * least:.1f} | {refusal} |", flush=True)
    return refusal is not None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizer", type=Path)
    parser.add_argument("template", type=Path)
    parser.add_argument("--only", default="", help="a pattern for the names of the cases to run")
    args = parser.parse_args()

    # The server inherits this, and so its memory is counted in small pages.
    ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)

    with tempfile.TemporaryDirectory() as folder:
        model = write_model(Path(folder), args.tokenizer)
        server = Served(model, "--chat-template", args.template, "--max-num-seqs", 64)

    print("| Case | Usual size | ms | at ten times | Ratio | MiB | at ten times | Ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    try:
        cases = [case for case in CASES if re.search(args.only, case.name)]
        failed = [case.name for case in cases if not report(server, case)]

        print("\n| Past a limit | ms | Refusal |\n|---|--:|---|")
        names = [name for name in REFUSALS if re.search(args.only, name)]
        failed += [name for name in names if not report_refusal(server, name)]
    finally:
        server.stop()

    if failed:
        print(f"wrongly answered, or with a ratio over {RATIO_MAX}: {'; '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
