"""The fuzz targets without the fuzzer: they take their seeds, and what was found stays mended."""

import json
import subprocess

import pytest
from fuzz_findings import FINDINGS
from fuzz_targets import TARGETS, write_each
from harness import ROOT, driver


def replay(target, inputs, folder):
    """For each input, None if it was taken, or else the message."""
    command = [driver(f"fuzz_{target}"), *write_each(inputs, folder)]
    ran = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=300)
    assert ran.returncode == 0, ran.stderr
    return [json.loads(line) for line in ran.stdout.split("\n")[:-1]]


def test_every_target_has_seeds():
    sources = ROOT.glob("tests/fuzz/*/fuzz_*.c")
    assert {source.stem.removeprefix("fuzz_") for source in sources} == set(TARGETS)


@pytest.mark.parametrize("target", TARGETS)
def test_seeds_are_taken_whole_and_survive_being_cut(target, tmp_path):
    seeds = list(TARGETS[target].seeds())
    assert max(map(len, seeds)) <= TARGETS[target].bytes_max
    assert replay(target, seeds, tmp_path) == [None] * len(seeds)
    assert any(replay(target, [seed[: len(seed) // 3] for seed in seeds], tmp_path))


@pytest.mark.parametrize("finding", FINDINGS, ids=lambda found: f"{found.target}: {found.name}")
def test_finding(finding, tmp_path):
    [refusal] = replay(finding.target, [finding.data], tmp_path)
    assert finding.refusal in (refusal or "") if finding.refusal else refusal is None
