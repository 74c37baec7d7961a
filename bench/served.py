"""`snug serve` on loopback, whose CPU time and memory can be read (Linux only)."""

import collections
import os
import re
import subprocess
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path

SNUG = Path(os.environ.get("SNUG_BUILD", Path(__file__).resolve().parents[1] / "build")) / "snug"


class Served:
    """On one thread, unless `args` ask for more."""

    def __init__(self, *args: object, preexec_fn: Callable[[], None] | None = None) -> None:
        command = [str(SNUG), "serve", "--port", "0", "--threads", "1", *map(str, args)]
        self.process = subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, errors="replace", preexec_fn=preexec_fn
        )
        self.last_lines: collections.deque[str] = collections.deque(maxlen=20)
        self.url = ""
        threading.Thread(target=self.read_log, daemon=True).start()

        while not self.is_ready():
            if self.process.poll() is not None:
                raise RuntimeError(f"the server exited:\n{''.join(self.last_lines)}")
            time.sleep(0.1)

    def read_log(self) -> None:
        for line in self.process.stderr or []:
            self.last_lines.append(line)
            if not self.url and (found := re.search(r"http://\S+:\d+", line)):
                self.url = found.group()

    def is_ready(self) -> bool:
        if not self.url:
            return False
        try:
            urllib.request.urlopen(f"{self.url}/health").close()
        except urllib.error.HTTPError:
            return False
        return True

    def cpu_seconds(self) -> float:
        tasks = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9

    def status_mib(self, key: str) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{key}:\s+(\d+) kB", status)[0]) / 1024

    def open_files(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait()
