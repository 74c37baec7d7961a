"""A short run of the soak."""

import os
import subprocess
import sys

import pytest
from harness import BUILD, ROOT


@pytest.mark.slow
@pytest.mark.measures_memory
def test_the_server_holds_under_abuse_within_its_plan():
    soak = subprocess.run(
        [sys.executable, ROOT / "bench/soak.py", "--seconds", "30", "--wave-seconds", "3"],
        env=os.environ | {"PYTHONPATH": str(ROOT / "tools"), "SNUG_BUILD": str(BUILD)},
        capture_output=True,
        text=True,
    )
    if "pass --no-cgroup" in soak.stdout:
        pytest.skip(soak.stdout)

    assert soak.returncode == 0, soak.stdout + soak.stderr
    for outcome in ["answered", "refused with 400", "refused with 413", "left by the client"]:
        assert outcome in soak.stdout
