"""Holds `snug explain` to public start-ups, and prints the table in docs/explain.md.

python tools/explain_accuracy.py ../shared build/snug
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

GIB = 1 << 30
PROGRAMS = {
    "vllm": ["vllm", "serve"],
    "sglang": ["python", "-m", "sglang.launch_server", "--model-path"],
}

Json = dict[str, Any]


@dataclass
class Result:
    case: Json
    service: Json

    @property
    def is_right(self) -> bool:
        return bool(self.service["verdict"] == self.case["outcome"])

    @property
    def is_wrong(self) -> bool:
        return self.service["verdict"] in ("starts", "fails") and not self.is_right

    @property
    def is_mxfp4(self) -> bool:
        return "gpt-oss" in self.case["model"]

    @property
    def weights_error(self) -> float | None:
        logged = self.case["observed"].get("weights_gib_per_gpu")
        return self.service["weights_bytes_per_device"] / GIB / logged - 1 if logged else None

    @property
    def logged_pool(self) -> float | None:
        """vLLM logs a budget that is overdrawn as a negative pool, which is an empty one."""
        logged = self.case["observed"].get("kv_gib_per_gpu")
        return None if logged is None else max(float(logged), 0)

    def pool(self, bound: str) -> float:
        return float(self.service["kv_bytes_per_device"][bound] / GIB)


@dataclass
class Summary:
    worst_weights: float
    worst_mxfp4_weights: float
    pools: int
    pools_in_range: int
    median_width: float
    median_error: float
    cases: int
    right: int
    wrong: int
    failures_called_starts: int


def arguments_for(case: Json, model: str) -> list[str]:
    """All that the start-up's user knew before running it."""
    version = ["--engine-version", case["engine_version"]] if case["engine_version"] else []
    return ["--on", case["on"], *version, "--", *PROGRAMS[case["engine"]], model, *case["flags"]]


def summarize(results: list[Result]) -> Summary:
    def worst_weights(is_mxfp4: bool) -> float:
        return max(abs(r.weights_error or 0) for r in results if r.is_mxfp4 == is_mxfp4)

    pools = [(r, r.logged_pool) for r in results if r.logged_pool is not None]
    sized = [(r, logged) for r, logged in pools if logged > 0]
    failures = [r for r in results if r.case["outcome"] == "fails"]

    return Summary(
        worst_weights=worst_weights(False),
        worst_mxfp4_weights=worst_weights(True),
        pools=len(pools),
        pools_in_range=sum(r.pool("low") <= logged <= r.pool("high") for r, logged in pools),
        median_width=statistics.median((r.pool("high") - r.pool("low")) / gib for r, gib in sized),
        median_error=statistics.median(abs(r.pool("expected") / gib - 1) for r, gib in sized),
        cases=len(results),
        right=sum(r.is_right for r in results),
        wrong=sum(r.is_wrong for r in results),
        failures_called_starts=sum(r.service["verdict"] == "starts" for r in failures),
    )


def row(result: Result) -> str:
    case, service = result.case, result.service
    logged = case["observed"].get("kv_gib_per_gpu")
    cells = [
        case["id"],
        case["engine_version"] or "unknown",
        "" if result.weights_error is None else f"{result.weights_error:+.1%}",
        "" if logged is None else f"{logged:.2f}",
        "" if logged is None else f"{result.pool('low'):.2f} to {result.pool('high'):.2f}",
        ", ".join(filter(None, [case["outcome"], case["failure"]])),
        ", ".join(filter(None, [service["verdict"], service["stage"]])),
    ]
    return f"| {' | '.join(cells)} |"


def report(results: list[Result]) -> str:
    s = summarize(results)
    return "\n".join(
        [
            "| Start-up | Version | Weights | KV logged, GiB | KV range, GiB | Outcome | Verdict |",
            "|---|---|--:|--:|--:|---|---|",
            *map(row, results),
            "",
            f"- Weights are within {s.worst_weights:.1%}, or {s.worst_mxfp4_weights:.1%} in MXFP4.",
            f"- The logged pool is inside the range in {s.pools_in_range} of {s.pools}. The median "
            f"range is {s.median_width:.1%} wide,",
            f"  and the median error is {s.median_error:.1%}.",
            f"- {s.right} of {s.cases} verdicts are definite and right, and {s.wrong} are wrong. "
            f"{s.failures_called_starts} failures are called `starts`.",
        ]
    )


def write_model(case: Json, shared: Path, scratch: Path) -> Path:
    """Tensor headers over sparse files where the tensors are known, or else only a config."""
    folder = scratch / str(case.get("checkpoint", case["id"]))
    if "config" in case:
        folder.mkdir()
        (folder / "config.json").write_text(json.dumps(case["config"]))
    elif not folder.exists():
        maker, source = shared / "tools/make_checkpoint.py", shared / "models" / case["checkpoint"]
        subprocess.run([sys.executable, maker, source, folder], check=True, capture_output=True)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder with reports/startups.json")
    parser.add_argument("snug", type=Path)
    args = parser.parse_args()
    results = []

    with tempfile.TemporaryDirectory() as scratch:
        for case in json.loads((args.shared / "reports/startups.json").read_text()):
            words = arguments_for(case, str(write_model(case, args.shared, Path(scratch))))
            ran = subprocess.run([args.snug, "explain", "--json", *words], stdout=subprocess.PIPE)
            results.append(Result(case, json.loads(ran.stdout)["services"][0]))
    print(report(results))


if __name__ == "__main__":
    main()
