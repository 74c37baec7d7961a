"""Jobs of ranks: under mpirun on this machine, or with one in each of some network namespaces."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import BUILD, SNUG, Server
from namespaces import SUBNET

needs_mpi = pytest.mark.skipif(
    not (BUILD / "snug-mpi.so").exists(), reason="needs MPI; run scripts/setup test, and build"
)

SMALL = ["--max-model-len", 448, "--max-num-seqs", 16, "--threads", 1]

# MPI leaks at exit, and a loaded machine can starve a rank for seconds.
RANK_ENV = {"ASAN_OPTIONS": "detect_leaks=0", "SNUG_RANK_TIMEOUT": "120"}

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
MPIRUN += ["--mca", "pml", "ob1", "--mca", "odls_base_sigkill_timeout", "0"]
ON_ONE_MACHINE = [*MPIRUN, "--mca", "plm", "isolated", "--mca", "oob_tcp_if_include", "lo"]
ON_ONE_MACHINE += ["--mca", "btl", "self,vader"]


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def here(count):
    return [*ON_ONE_MACHINE, "-n", count]


def across(hosts, folder):
    """Rank N is on the Nth host, named nodeN. Namespaces share /dev/shm, so TCP is forced."""

    def entering(number):
        name = f'hostname node{number} && exec "$@"'
        return hosts[number].command("unshare", "--uts", "sh", "-c", name, "sh")

    cases = [
        f'{host.address}) shift; exec {shlex.join(entering(number))} sh -c "$*" ;;'
        for number, host in enumerate(hosts)
    ]
    agent = write_script(folder / "agent", "\n".join(["case $1 in", *cases, "esac", "exit 1"]))

    network = f"{SUBNET}.0/24"
    return [
        *entering(0),
        *(*MPIRUN, "--mca", "plm_rsh_agent", agent, "--mca", "plm_rsh_no_tree_spawn", 1),
        *("--mca", "btl", "tcp,self", "--mca", "btl_tcp_if_include", network),
        *("--mca", "oob_tcp_if_include", network, "--mca", "rtc", "^hwloc"),
        *("--host", ",".join(host.address for host in hosts), "-n", len(hosts)),
    ]


def run_job(*words, env=None):
    return subprocess.run(
        list(map(str, words)),
        env=os.environ | RANK_ENV | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )


def processes_with(mark):
    """Each living process that has this in its environment, with all of its environment."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if mark in (text := path.read_text(errors="replace")):
                found[int(path.parent.name)] = text
    return found


def status_bytes(pid, key):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{key}:\s+(\d+) kB", status).group(1)) * 1024


class Job(Server):
    """`snug serve` with its own ranks, or under `launcher`. Leaving checks that all have ended."""

    def __init__(self, *args, launcher=None, folder=None, env=None, **options):
        self.mark = os.urandom(8).hex()
        self.is_launched = launcher is not None
        if launcher:
            line = shlex.join(map(str, [*launcher, SNUG]))
            options["program"] = write_script(folder / "launch", f'exec {line} "$@"')

        env = RANK_ENV | {"SNUG_TEST_JOB": self.mark} | (env or {})
        try:
            super().__init__(*args, env=env, stdin=subprocess.DEVNULL, **options)
        except BaseException:
            self.kill_all()
            raise

    def processes(self):
        return processes_with(self.mark)

    def ranks(self):
        """Their process ids, in order."""
        numbered = [
            (int(found.group(1)), pid)
            for pid, text in self.processes().items()
            if (found := re.search(r"OMPI_COMM_WORLD_RANK=(\d+)", text))
        ]
        return [pid for _, pid in sorted(numbered)]

    def wait_until_gone(self, listing, seconds=120):
        deadline = time.monotonic() + seconds
        while listing():
            assert time.monotonic() < deadline, f"{listing()} still run:\n{self.log}"
            time.sleep(0.05)

    def ended(self):
        """The exit status, once no process of the job is left."""
        status = self.process.wait(120)
        self.wait_until_gone(self.processes)
        return status

    def kill_all(self):
        for pid in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def __exit__(self, failure, *_):
        self.http.close()
        try:
            if not failure and self.process.poll() is None:
                # mpirun answers a signal by killing the ranks.
                os.kill(self.ranks()[0] if self.is_launched else self.process.pid, signal.SIGTERM)
                assert self.ended() == 0, self.log
        finally:
            self.kill_all()
            self.process.wait()
