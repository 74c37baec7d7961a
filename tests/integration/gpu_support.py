"""For the tests of the GPU plug-in, which `make test-gpu` runs, and the libraries that stand in."""

import os
import re
import subprocess
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, ROOT, Server

DEVICE = os.environ.get("SNUG_TEST_DEVICE")
PLUGIN = {"SNUG_GPU_PLUGIN": str(BUILD / "snug-ggml.so")}
NO_CARDS = {"GGML_VK_VISIBLE_DEVICES": "", "CUDA_VISIBLE_DEVICES": ""}

needs_a_device = pytest.mark.skipif(not DEVICE, reason="make test-gpu runs these")

# At the default sizes, a software device rehearses for seconds.
SMALL = ["--max-model-len", 448, "--max-num-seqs", 4, "--max-num-batched-tokens", 96]
SMALL += ["--threads", 1]

# As close as transformers in BF16, or where ggml rounds to 8 bits, three times as far.
EIGHT_BIT_FACTOR = 3


def serve(model, *flags, device=DEVICE, env=None):
    return Server(model, "--device", device, *SMALL, *flags, env=PLUGIN | (env or {}))


def check_close(got, wanted, case, factor=1):
    """A near-tie between experts may fall either way, so the worst hundredth is left out."""
    error = np.abs(np.array(got) - wanted)
    assert error.mean() <= factor * case["bf16_error_mean"]
    assert np.quantile(error, 0.99) <= factor * case["bf16_error_max"]


def build_stand_in(name, library, *flags):
    source = ROOT / "tests" / "stand_ins" / f"{name}.c"
    command = ["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-Wall", "-Werror", source]
    subprocess.run([*command, "-o", library, *flags], check=True)


def stand_in_card(folder):
    """The environment in which ggml's CPU device is the card Card0, and Vulkan has none."""
    cache = dict(re.findall(r"^(ggml_\w+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.M))
    base = Path(cache["ggml_base"])
    linking = ["-Wl,--no-as-needed", base, f"-Wl,-rpath,{base.parent}"]

    build_stand_in("card", folder / "card.so", "-isystem", cache["ggml_include"], *linking)
    return PLUGIN | NO_CARDS | {"LD_PRELOAD": str(folder / "card.so")}


def stand_in_nvml(folder):
    """The environment in which NVML tells of three cards, and this process holds some of one."""
    try:
        files = metadata.files("nvidia-nvml-dev")
    except metadata.PackageNotFoundError:
        pytest.skip("NVIDIA publishes its header only for Linux and Windows")

    [header] = [file.locate() for file in files if file.name == "nvml.h"]
    build_stand_in("nvml", folder / "libnvidia-ml.so.1", "-isystem", header.parent)
    return {"LD_LIBRARY_PATH": str(folder), "NVML_PID": str(os.getpid())}
