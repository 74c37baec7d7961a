"""A head and its workers as real processes.

with Cluster(model, tmp_path) as cluster:
    workers = cluster.split(0.45)
    cluster.head.complete(...)

On a LAN of namespaces, make the cluster `with head_host.inside()`, give it
`listen=head_host.address`, and give each `join` its `host`.
"""

import contextlib
import os
import re
import signal
import subprocess
import time
from pathlib import Path

from harness import SNUG, Server, plan

# A pool that outweighs a tiny model's other parts, so that memory decides each worker's layers.
SIZES = ["--max-model-len", 1024, "--max-total-tokens", 8192, "--max-num-seqs", 8]
SIZES += ["--max-num-batched-tokens", 96, "--threads", 1]


def wait_for(condition, explain, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out:\n{explain()}"
        time.sleep(0.1)
    return result


class Worker:
    """`snug join`, with its log and its cache in `folder`."""

    def __init__(self, folder, *args, env=None, **options):
        folder.mkdir(exist_ok=True)
        self.folder, self.log_path = folder, folder / "log"
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                [SNUG, "join", *map(str, args)],
                env=os.environ | {"XDG_CACHE_HOME": str(folder / "cache")} | (env or {}),
                stdout=log,
                stderr=log,
                **options,
            )

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def layers(self):
        """The half-open range that it last said it serves, or None."""
        said = re.findall(r"serving layers (\d+)-(\d+)|standing by", self.log)
        return (int(said[-1][0]), int(said[-1][1]) + 1) if said and said[-1][0] else None

    def wait_for(self, text, count=1):
        def has_said():
            has_ended = self.process.poll() is not None
            is_there = self.log.count(text) >= count
            assert is_there or not has_ended, f"the worker exited:\n{self.log}"
            return is_there

        wait_for(has_said, lambda: self.log)

    def wait(self):
        return self.process.wait(120)

    def kill(self):
        self.process.kill()
        self.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def leave(self):
        self.thaw()
        self.process.terminate()
        assert self.wait() == 0, self.log


class Cluster:
    """Leaving the block checks that the head, and every worker still running, stops cleanly."""

    def __init__(self, model, folder, *flags, listen="127.0.0.1", port=0, sizes=SIZES, **options):
        self.model, self.folder, self.flags = model, Path(folder), [*sizes, *flags]
        self.listen, self.options, self.workers = listen, options, []
        self.lends = options.pop("lends", False)
        self.env = {"XDG_STATE_HOME": str(self.folder / "state")} | options.pop("env", {})
        self.start_head(port)

    def start_head(self, port):
        flags = [*self.flags, "--cluster", f"{self.listen}:{port}"]
        flags += [] if self.lends else ["--head-only"]
        self.head = Server(self.model, *flags, env=self.env, wait=False, **self.options)

        invitation = r"snug join '?(\S+:(\d+))'?(?: --cluster-key (\S+))?\n"
        found = self.head.wait_for(lambda: re.search(invitation, self.head.log))
        self.address, self.port, self.key = found[1], int(found[2]), found[3]

    def kill_head(self):
        self.head.process.kill()
        self.head.process.wait()
        self.head.http.close()

    def join(self, *flags, memory=None, host=None, finds_head=False, folder=None, **options):
        """Later `flags` replace the usual ones. An earlier worker's `folder` has its cache."""
        args = [] if finds_head else [self.address]
        args += ["--cluster-key", self.key, "--threads", 1]
        args += ["--memory", f"{memory}B"] if memory else []
        if host:
            options["preexec_fn"] = host.enter

        worker = Worker(folder or self.folder / f"w{len(self.workers)}", *args, *flags, **options)
        self.workers.append(worker)
        return worker

    def logs(self):
        return "\n".join([self.head.log, *(worker.log for worker in self.workers)])

    def wait_for(self, condition):
        def holds():
            assert self.head.process.poll() is None, f"the head exited:\n{self.logs()}"
            return condition()

        return wait_for(holds, self.logs)

    def plan(self):
        def served():
            response = self.head.http.get("/plan")
            return response.status_code == 200 and response.json()

        return self.wait_for(served)

    def stages(self):
        """Each stage's half-open layers, in order."""
        return sorted(
            tuple(stage["layers"])
            for device in self.plan()["devices"]
            for stage in device["stages"]
        )

    def wait_for_workers(self, count):
        """Until the head has weighed exactly that many. Gives the plan."""

        def weighed():
            shown = self.plan()
            machines = {device["machine"] for device in shown["devices"]} - {0}
            return len(machines) == count and (shown["fits"] or shown["missing_bytes"]) and shown

        return self.wait_for(weighed)

    def wait_until_serving(self):
        self.wait_for(lambda: self.head.http.get("/health").status_code == 200)

    def memory_for(self, share):
        """What a worker needs for about that share of the layers. Call it before any has joined."""
        whole = self.wait_for_workers(0)["missing_bytes"]
        parts = plan(self.model, *self.flags)["devices"][0]["bytes"]
        return whole - int((1 - share) * (parts["weights"] + parts["kv_cache"]))

    def split(self, share, count=3):
        """Serves on `count` such workers, and on one more with exactly what is then missing."""
        memory = self.memory_for(share)
        workers = [self.join(memory=memory) for _ in range(count)]

        if missing := self.wait_for_workers(count)["missing_bytes"]:
            workers.append(self.join(memory=missing))
        self.wait_until_serving()
        return workers

    def metric(self, name):
        text = self.head.http.get("/metrics").text
        return sum(map(float, re.findall(rf"^{name}(?:{{.*}})? (\S+)$", text, re.MULTILINE)))

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        with contextlib.ExitStack() as ending:
            for worker in self.workers:
                ending.callback(worker.kill)
                if not failure[0] and worker.process.poll() is None:
                    ending.callback(worker.leave)
            self.head.__exit__(*failure)
