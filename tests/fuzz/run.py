"""Runs fuzz targets under libFuzzer, each for so many seconds of CPU time. See docs/testing.md."""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
sys.path += [str(ROOT / "tools"), str(ROOT / "tests/integration")]

from fuzz_targets import TARGETS, write_inputs  # noqa: E402

C_STRING = re.compile(r'"((?:[^"\\\n%]|\\["\\]){2,48})"')
INTERRUPTED = 72  # libFuzzer's exit status.
SANITIZERS = {"ASAN_OPTIONS": "quarantine_size_mb=16", "UBSAN_OPTIONS": "print_stacktrace=1"}


def write_dictionary(path, sources):
    """The string literals of the code under test are the words that it looks for."""
    words = set()
    for pattern in sources:
        for source in (ROOT / "src").glob(pattern):
            code = re.sub(r"#include.*", "", source.read_text())
            words |= {word for word in C_STRING.findall(code) if word.count(" ") < 4}

    words |= {"0", "-1", "65536", "2147483648", "4294967295", "9223372036854775807", "1e308"}
    words |= {"null", "true", "[]", "{}", "NaN", "\\\\u0000", "\\\\ud800", "\\x1e"}
    spelt = ["".join(chr(b) if b < 127 else f"\\x{b:02x}" for b in w.encode()) for w in words]
    path.write_text("".join(f'"{word}"\n' for word in sorted(spelt)))


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def run_for(command, seconds, log):
    """Gives whether nothing was found, and the CPU time that it took."""
    in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(dir=in_memory) as scratch, log.open("w") as out:
        environment = {**SANITIZERS, **os.environ, "TMPDIR": scratch}
        process = subprocess.Popen(command, stdout=out, stderr=out, env=environment)

        used = 0.0
        while process.poll() is None:
            used = cpu_seconds(process)
            if 0 < seconds <= used:
                process.send_signal(signal.SIGINT)
                process.wait()
            time.sleep(0.5)
    return process.returncode in (0, INTERRUPTED), used


def fuzz(name, options):
    target, folder = TARGETS[name], options.state / name
    corpus, log = folder / "corpus", folder / "log"
    corpus.mkdir(parents=True, exist_ok=True)
    write_inputs(name, corpus)
    write_dictionary(folder / "words", target.sources)

    flags = {
        "dict": folder / "words",
        "max_len": target.bytes_max,
        "len_control": 0,
        "timeout": 0,
        "report_slow_units": 1000000,
        "entropic_scale_per_exec_time": 1,
        "print_final_stats": 1,
        "artifact_prefix": f"{folder}/",
        "runs": -1 if options.seconds else 0,
    }
    command = [options.build / "tests" / f"fuzz_{name}", corpus]
    command += [f"-{flag}={value}" for flag, value in flags.items()]
    is_clean, seconds = run_for(command, options.seconds, log)

    runs = re.findall(r"number_of_executed_units: (\d+)", log.read_text(errors="replace")) or [0]
    verdict = "nothing found" if is_clean else f"FAILED: see {log}"
    line = f"{name}: {seconds:.0f} CPU-seconds, {runs[-1]} inputs, {verdict}"
    print(line, flush=True)
    with (options.state / "ledger").open("a") as ledger:
        print(line, file=ledger)
    return is_clean


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)}; by default all")
    parser.add_argument("--build", type=Path, required=True, help="made with -DSNUG_FUZZ=ON")
    parser.add_argument("--state", type=Path, required=True, help="keeps corpora and findings")
    parser.add_argument("--seconds", type=int, required=True, help="0 only replays the corpora")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()

    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"there is no target '{min(unknown)}'; choose from {', '.join(TARGETS)}")

    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(lambda name: fuzz(name, options), options.targets or TARGETS))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
