"""Serves a model, and prints its plan beside its peak memory after loading and after a load.

    python3 bench/peak.py MODEL [FLAG...]

Prompts are token ids, so a model with random weights and no tokenizer will do.
"""

import json
import re
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

SNUG = Path(__file__).resolve().parents[1] / "build" / "snug"
CLIENTS = 8
MIB = 1 << 20


def call(url: str, body: dict[str, Any] | None = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    with urllib.request.urlopen(url, data, timeout=1800) as response:
        return json.load(response)


def complete(url: str, client: int) -> None:
    length = 300 if client == 0 else 20
    prompt = [(client * 997 + i * 31) % 256 for i in range(length)]
    body = {"prompt": prompt, "max_tokens": 8, "ignore_eos": True, "echo": client == 1}
    answer = call(f"{url}/v1/completions", body | {"logprobs": 5})
    assert answer["usage"]["completion_tokens"] == 8


def status_mib(pid: int, key: str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{key}:")[1].split()[0]) / 1024


def wait_until_ready(server: subprocess.Popen[str]) -> str:
    for line in server.stderr or []:
        print(line, end="", file=sys.stderr)
        if ready := re.search(r"ready .* (http://\S+)/v1", line):
            return ready.group(1)
    sys.exit("the server did not start")


def main() -> None:
    command = [str(SNUG), "serve", "--port", "0", *sys.argv[1:]]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = wait_until_ready(server)
            loaded = status_mib(server.pid, "VmHWM")

            with ThreadPoolExecutor(CLIENTS) as pool:
                list(pool.map(complete, [url] * CLIENTS, range(CLIENTS)))

            total = call(f"{url}/plan")["devices"][0]["total_bytes"] / MIB
            served, tables = (status_mib(server.pid, key) for key in ("VmHWM", "VmPTE"))
        finally:
            server.terminate()

    print(f"plan {total:.1f} MiB; peak {loaded:.1f} after loading and {served:.1f} after serving;")
    print(f"page tables {tables:.1f}")


if __name__ == "__main__":
    main()
