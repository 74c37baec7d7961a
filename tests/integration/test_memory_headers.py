"""A checkpoint's headers are read onto the heap before there is a plan, and must fit in it too."""

import struct

import numpy as np
import pytest
from gguf_writing import convert, write
from harness import MIB, Server, plan
from mock_hub import MockHub
from test_hub import NAME
from test_memory import check_peak, memory_cgroup

pytestmark = pytest.mark.measures_memory

LEAST = [
    *("--max-model-len", 32, "--max-total-tokens", 32, "--max-num-seqs", 1),
    *("--max-num-batched-tokens", 32, "--threads", 1),
]


def check_under_its_least_plan(model, **options):
    total = plan(model, *LEAST, **options)["devices"][0]["total_bytes"]

    with (
        memory_cgroup(total) as enter,
        Server(model, *LEAST, preexec_fn=enter, **options) as server,
    ):
        check_peak(server)


def grow_header(path, size):
    """Adds a setting, whose length keeps the tensors aligned."""
    data = path.read_bytes()
    entries = int.from_bytes(data[16:24], "little") + 1
    added = struct.pack("<Q12sIQ", 12, b"general.note", 8, size) + b"a" * size
    path.write_bytes(data[:16] + entries.to_bytes(8, "little") + added + data[24:])


@pytest.mark.slow
def test_a_header_at_every_limit(tiny, tmp_path):
    metadata, tensors = convert(tiny())
    metadata |= {f"flags.{i}": [True] * 1024 for i in range(980)}
    tensors |= {f"blk.9.{i:0121}": np.zeros(1, np.float32) for i in range(65536 - len(tensors))}
    path = write(tmp_path / "m.gguf", metadata, tensors)
    grow_header(path, 20 * MIB + 768 * 1024)

    with MockHub(tmp_path / "home") as hub:
        hub.publish(NAME, {path.name: path.read_bytes()})
        for model in (path, NAME):
            check_under_its_least_plan(model, env=hub.env)


@pytest.mark.slow
def test_parts_on_the_hub_that_each_have_a_large_header(tiny, tmp_path):
    write(tmp_path / "m.gguf", *convert(tiny()), split_max_tensors=4)
    parts = sorted(tmp_path.glob("*.gguf"))
    for part in parts:
        grow_header(part, 31 * MIB)
    assert len(parts) >= 5

    with MockHub(tmp_path / "home") as hub:
        hub.publish(NAME, {part.name: part.read_bytes() for part in parts})
        check_under_its_least_plan(NAME, env=hub.env)
