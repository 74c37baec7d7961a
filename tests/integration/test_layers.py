"""Each folder of src/ uses only those below it."""

import shutil
import subprocess

import pytest
from check_layers import upward_includes
from harness import ROOT, SNUG


def test_no_include_points_upward():
    assert list(upward_includes(ROOT)) == []


def test_one_that_does_is_found(tmp_path):
    shutil.copy(ROOT / "CMakeLists.txt", tmp_path)
    (tmp_path / "src/model").mkdir(parents=True)
    headers = ["base/arena.h", "engine/step.h", "text/tokenizer.h", "../cli/options.h"]
    (tmp_path / "src/model/a.c").write_text("".join(f'#include "{name}"\n' for name in headers))

    found = [line.split(": ")[0] for line in upward_includes(tmp_path)]
    assert found == ["src/model/a.c:2", "src/model/a.c:3", "src/model/a.c:4"]


@pytest.mark.measures_memory
@pytest.mark.skipif(not shutil.which("ldd"), reason="needs ldd")
def test_the_gpu_plug_in_chooses_its_own_cxx_library():
    """One that snug had loaded would stand in for it. Sanitizers load one too."""
    linked = subprocess.run(["ldd", SNUG], capture_output=True, text=True, check=True).stdout
    assert "libjansson" in linked
    assert "libstdc++" not in linked
