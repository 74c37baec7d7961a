import functools
import os

import pytest
import tiny_catalog
from harness import REAL_MODEL, snug

# Only the tests of the plug-in use a GPU, even where there is one.
os.environ["SNUG_GPU_PLUGIN"] = ""


@pytest.fixture(scope="session", autouse=True)
def own_memory_lock(tmp_path_factory):
    """So that a snug which one test holds up does not delay those of tests beside it."""
    os.environ["SNUG_MEMORY_LOCK"] = str(tmp_path_factory.mktemp("lock"))


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives the folder of one of tiny_catalog.MODELS. Copy it before changing it."""

    @functools.cache
    def folder(name="llama"):
        return tiny_catalog.MODELS[name](tmp_path_factory.mktemp(name), False)

    return folder


@pytest.fixture(scope="session")
def real_model():
    pulled = snug("pull", REAL_MODEL)
    assert pulled.returncode == 0, pulled.stderr
    return pulled.stdout.strip()
