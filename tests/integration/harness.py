"""Runs the built programs as a user would."""

import json
import os
import platform
import re
import subprocess
import tempfile
import time
from pathlib import Path

import httpx2
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SNUG_BUILD", ROOT / "build"))
SNUG = BUILD / "snug"
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ON_ARM = platform.machine() in ("aarch64", "arm64")
LEVELS = [*(["neon-dot", "neon"] if ON_ARM else ["avx512", "avx512-vnni", "avx2"]), "reference"]
MIB = 1 << 20


def driver(name):
    return BUILD / "tests" / name


def shared(name):
    """A path in the folder of others' test data beside the checkout, where there is one."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/{name}, which is not part of the project")
    return path


def snug(*args, env=None, **options):
    return subprocess.run(
        [SNUG, *map(str, args)],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=600,
        **options,
    )


def plan(*args, **options):
    return json.loads(snug("plan", *args, "--json", **options).stdout)


def kernel_levels():
    return json.loads(snug("check", "--json").stdout)["devices"][0]["kernels_supported"]


def at_level(level):
    """Server options that force a level of kernels, emulated if this CPU lacks AVX-512."""
    env = {"SNUG_CPU_KERNELS": level}
    if level in kernel_levels():
        return {"env": env}
    if level == "avx512" and driver("snug_emulated").exists():
        return {"env": env, "program": driver("snug_emulated")}
    pytest.skip(f"this CPU cannot run the {level} kernels")


def make_certificate(folder):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=snug "
        "-addext subjectAltName=IP:127.0.0.1 -out cert.pem -keyout key.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem", folder / "key.pem"


class Server:
    """`snug serve` on a free loopback port. Leaving the block checks that it stops cleanly."""

    def __init__(self, *args, env=None, wait=True, program=SNUG, **options):
        self.log_file = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [program, "serve", "--port", "0", *map(str, args)],
            env=os.environ | (env or {}),
            stdout=self.log_file,
            stderr=self.log_file,
            **options,
        )
        self.url = self.wait_for(lambda: re.search(r"https?://\S+:\d+", self.log)).group()
        self.port = int(self.url.rsplit(":", 1)[1])
        self.http = httpx2.Client(base_url=self.url, timeout=300, trust_env=False)
        if wait:
            self.wait_for(lambda: self.http.get("/health").status_code == 200)

    @property
    def log(self):
        return Path(self.log_file.name).read_text(errors="replace")

    def wait_for(self, condition, seconds=300):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            assert self.process.poll() is None, f"the server exited:\n{self.log}"
            if result := condition():
                return result
            time.sleep(0.01)
        self.process.kill()
        raise AssertionError(f"timed out waiting for the server:\n{self.log}")

    def post(self, path, **body):
        response = self.http.post(path, json=body)
        assert response.status_code == 200, response.text
        return response.json()

    def complete(self, prompt, **settings):
        return self.post("/v1/completions", prompt=prompt, **settings)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.http.close()
        self.process.terminate()
        try:
            status = self.process.wait(60)
        finally:
            self.process.kill()
        assert failure or status == 0, f"exit status {status}:\n{self.log}"
