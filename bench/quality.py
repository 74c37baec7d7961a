"""Measures how far snug's and llama.cpp's next-token distributions are from the original model's.

    python3 bench/quality.py MODEL LLAMA_CPP_BIN_FOLDER FILE.gguf...

It needs torch and transformers, and build/tests/write_logits, which `make test` builds.

The baseline is MODEL's own weights, run in F32 by transformers. Both engines run each GGUF file on
the same tokens, and snug also runs MODEL as it is and with --quantization int8 and int4. The text
is cut into windows of 512 tokens, whose second halves are scored, as llama-perplexity does.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

BUILD = Path(__file__).resolve().parents[1] / "build"
TEXT = Path("/usr/share/common-licenses/GPL-3")
WINDOW = 512
SCORED = slice(WINDOW // 2, WINDOW - 1)

# llama-perplexity stores no logit further than this below the best, so every side is cut off there.
LOGIT_RANGE = 16

Floats = NDArray[np.floating[Any]]
Windows = NDArray[np.int32]


@dataclass
class Distance:
    """From the baseline, for each scored token."""

    divergence: Floats
    same_top: Floats


def log_probabilities(logits: Floats) -> Floats:
    scores: Floats = np.maximum(logits - logits.max(), -LOGIT_RANGE)
    return scores - float(np.log(np.exp(scores).sum()))


def divergence(wanted: Floats, got: Floats) -> float:
    p, q = log_probabilities(wanted), log_probabilities(got)
    return float((np.exp(p) * (p - q)).sum())


def distance(baseline: list[Floats], logits: Iterable[Floats]) -> Distance:
    tokens = [
        (divergence(wanted, got), wanted.argmax() == got.argmax())
        for window in zip(baseline, logits, strict=True)
        for wanted, got in zip(*window, strict=True)
    ]
    return Distance(*np.array(tokens).T)


def tokenize(args: argparse.Namespace) -> Windows:
    """By tokenizer.json as it stands, where AutoTokenizer may put rules of its own."""
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(args.model)
    ids = tokenizer(args.text.read_text(), add_special_tokens=False, verbose=False).input_ids
    if len(ids) < args.windows * WINDOW:
        sys.exit(f"{args.text} has only {len(ids)} tokens; pass a longer --text or fewer --windows")
    return np.array(ids[: args.windows * WINDOW], np.int32).reshape(-1, WINDOW)


def baseline_logits(args: argparse.Namespace, windows: Windows) -> list[Floats]:
    model = transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    kept = torch.arange(SCORED.start, SCORED.stop)

    with torch.inference_mode():
        prompts = torch.from_numpy(windows).long().split(1)
        return [model(prompt, logits_to_keep=kept).logits[0].numpy() for prompt in prompts]


def run(command: list[str], **options: Any) -> None:
    result = subprocess.run(command, stderr=subprocess.PIPE, **options)
    if result.returncode != 0:
        sys.exit(f"{result.stderr.decode(errors='replace')}{command[0]} failed")


def snug_logits(args: argparse.Namespace, windows: Windows, *words: str) -> Iterator[Floats]:
    command = [args.driver, "bench", *words, f"--prompt-tokens={WINDOW}", "--threads", args.threads]

    with tempfile.TemporaryFile() as file:
        run(command, input=windows.tobytes(), stdout=file)
        logits = np.asarray(np.memmap(file, np.float32, "r"))
        yield from logits.reshape(len(windows), WINDOW - 1, -1)[:, SCORED]


def read_peer_file(path: Path, windows: Windows) -> Iterator[Floats]:
    """A mark, three sizes and the tokens; then rows of a scale, an offset and 16-bit logits."""
    with path.open("rb") as file:
        if file.read(8) != b"_logits_":
            sys.exit("llama-perplexity wrote a format that this script does not know")

        window, vocab_size, count = np.fromfile(file, np.int32, 3).tolist()
        if not np.array_equal(np.fromfile(file, np.int32, window * count), windows.ravel()):
            sys.exit("llama.cpp read the text as other tokens than transformers did")

        row = np.dtype([("scale", "f4"), ("offset", "f4"), ("codes", "u2", (vocab_size + 1) & ~1)])
        for _ in range(count):
            rows = np.fromfile(file, row, SCORED.stop - SCORED.start)
            yield rows["codes"][:, :vocab_size] * rows["scale"][:, None]


def peer_logits(args: argparse.Namespace, windows: Windows, gguf: Path) -> Iterator[Floats]:
    command = [str(args.peer / "llama-perplexity"), "-m", str(gguf), "-f", str(args.text)]
    command += f"-c {WINDOW} -b {WINDOW} --chunks {len(windows)} -t {args.threads}".split()
    command += ["--no-escape", "--override-kv", "tokenizer.ggml.add_bos_token=bool:false"]

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "logits"
        run([*command, "--save-all-logits", str(path)], stdout=subprocess.DEVNULL)
        yield from read_peer_file(path, windows)


def mean_and_error(values: Floats, sign: str = "") -> str:
    """In thousandths of a nat."""
    error = values.std(ddof=1) / np.sqrt(len(values))
    return f"{1000 * values.mean():{sign}.2f} ± {1000 * error:.2f}"


def print_row(name: str, ours: Distance, theirs: Distance | None = None) -> None:
    cells = [name, mean_and_error(ours.divergence), "", "", f"{ours.same_top.mean():.1%}", ""]
    if theirs:
        cells[2] = mean_and_error(theirs.divergence)
        cells[3] = mean_and_error(ours.divergence - theirs.divergence, "+")
        cells[5] = f"{theirs.same_top.mean():.1%}"
    print(f"| {' | '.join(cells)} |", flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model", help="the safetensors model that the files were made from")
    parser.add_argument("peer", type=Path, help="has llama-perplexity")
    parser.add_argument("files", type=Path, nargs="+", metavar="gguf")
    parser.add_argument("--driver", default=str(BUILD / "tests" / "write_logits"))
    parser.add_argument("--text", type=Path, default=TEXT)
    parser.add_argument("--windows", type=int, default=14)
    parser.add_argument("--threads", default="2")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    torch.set_num_threads(int(args.threads))
    windows = tokenize(args)
    baseline = baseline_logits(args, windows)

    def snug_distance(*words: str) -> Distance:
        return distance(baseline, snug_logits(args, windows, *words))

    print(
        f"Mean KL divergence from the baseline over {sum(map(len, baseline)):,} tokens, in "
        "thousandths of a nat, with its standard error.\n\n"
        "| Weights | snug | llama.cpp | Paired difference "
        "| Same top token: snug | llama.cpp |\n|---|--:|--:|--:|--:|--:|"
    )
    for gguf in args.files:
        theirs = distance(baseline, peer_logits(args, windows, gguf))
        print_row(gguf.name, snug_distance(str(gguf)), theirs)

    print_row("safetensors", snug_distance(args.model))
    for kind in ("int8", "int4"):
        print_row(f"`--quantization {kind}`", snug_distance(args.model, "--quantization", kind))


if __name__ == "__main__":
    main()
