"""snug check and --device, without the GPU plug-in."""

import json
import os
from pathlib import Path

import pytest
from gpu_support import stand_in_nvml
from harness import snug

GIB = 1 << 30


@pytest.fixture(scope="module")
def nvml(tmp_path_factory):
    return stand_in_nvml(tmp_path_factory.mktemp("nvml"))


def test_nvml_tells_who_holds_a_card(nvml):
    _, busy, silent = json.loads(snug("check", "--json", env=nvml).stdout)["devices"]
    own_name = Path("/proc/self/comm").read_text().strip()

    assert (busy["name"], busy["model"], busy["bus_id"]) == (None, "NVIDIA L4", "0000:c1:00.0")
    assert (busy["free_bytes"], busy["total_bytes"]) == (5 * GIB, 24 * GIB)
    assert [tuple(holder.values()) for holder in busy["holders"]] == [
        (5000000, None, 12 * GIB),
        (os.getpid(), own_name, 6 * GIB),
        (5000001, None, GIB),
    ]

    assert (silent["bus_id"], silent["total_bytes"]) == ("0002:c1:00.0", 0)
    assert silent["holders"] == [{"pid": 5000000, "name": None, "resident_bytes": None}]


def test_a_card_without_the_plugin_points_to_it(nvml):
    text = snug("check", env=nvml).stdout
    assert "NVIDIA L4 at 0000:c1:00.0: snug cannot use it" in text
    assert "5.00 GiB free of 24.00 GiB" in text
    assert "12.00 GiB  a process outside this container (pid 5000000)" in text
    assert "make gpu" in text


def test_nvml_without_its_driver_is_no_fault(nvml):
    result = snug("check", "--json", env=nvml | {"NVML_FAILS": "1"})
    assert [device["name"] for device in json.loads(result.stdout)["devices"]] == ["cpu"]


def test_what_needs_the_plugin_says_so(tiny):
    named = snug("plan", tiny(), "--device", "CUDA0,cpu")
    assert (named.returncode, "make gpu" in named.stderr) == (2, True)

    tested = snug("check", "--self-test")
    assert (tested.returncode, "make gpu" in tested.stderr) == (1, True)


@pytest.mark.parametrize(
    ("file", "message"), [("missing.so", "does not load"), ("libnvidia-ml.so.1", "is not the GPU")]
)
def test_a_broken_plugin_is_named_and_can_be_done_without(tiny, nvml, file, message):
    env = {"SNUG_GPU_PLUGIN": f"{nvml['LD_LIBRARY_PATH']}/{file}"}

    refused = snug("plan", tiny(), env=env)
    assert (refused.returncode, message in refused.stderr) == (1, True)
    assert snug("plan", tiny(), "--device", "cpu", env=env).returncode == 0
    assert message in snug("check", env=env).stdout
