"""`snug serve` on one thread, whose CPU time can be read (Linux only)."""

import re
import subprocess
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path

SNUG = Path(__file__).resolve().parents[1] / "build" / "snug"


class Served:
    def __init__(self, *args: object) -> None:
        command = [str(SNUG), "serve", "--port", "0", "--threads", "1", *map(str, args)]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        assert self.process.stderr
        found = (re.search(r"http://\S+:\d+", line) for line in self.process.stderr)
        self.url = next(filter(None, found)).group()
        threading.Thread(target=self.process.stderr.read, daemon=True).start()

        while not self.is_ready():
            time.sleep(0.1)

    def is_ready(self) -> bool:
        try:
            urllib.request.urlopen(f"{self.url}/health").close()
        except urllib.error.HTTPError:
            return False
        return True

    def cpu_seconds(self) -> float:
        tasks = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()
