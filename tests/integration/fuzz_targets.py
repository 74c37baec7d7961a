"""The fuzz targets of tests/fuzz: the code that each is for, and its first inputs."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

import fuzz_seeds
from fuzz_findings import FINDINGS


class Target(NamedTuple):
    seeds: Callable  # Yields inputs that the target must take.
    bytes_max: int
    sources: list  # Below src/. Their strings make the fuzzer's dictionary.


MODEL = ["model/**/*.c"]

TARGETS = {
    "safetensors": Target(fuzz_seeds.safetensors, 65536, ["checkpoint/safetensors*.c", *MODEL]),
    "gguf": Target(fuzz_seeds.gguf, 16384, ["checkpoint/gguf/*.c", "text/tokenizer/gguf/*.c"]),
    "configs": Target(
        fuzz_seeds.configs,
        4096,
        [*MODEL, "engine/generation_config.c", "cli/*.c", "plan/hardware/*.c"],
    ),
    "tokenizers": Target(fuzz_seeds.tokenizers, 8192, ["text/tokenizer/**/*.c"]),
    "templates": Target(fuzz_seeds.templates, 2048, ["text/jinja/*.c", "text/chat_template.c"]),
    "schemas": Target(fuzz_seeds.schemas, 8192, ["text/grammar/*.c"]),
    "requests": Target(fuzz_seeds.requests, 4096, ["server/**/*.c", "text/reply/*.c"]),
    "cluster": Target(fuzz_seeds.cluster, 8192, ["cluster/parcel/messages.c"]),
    "logs": Target(fuzz_seeds.logs, 4096, ["explain/**/*.c"]),
}


def write_each(inputs, folder):
    """Named as libFuzzer names them, so that it keeps no second copy."""
    paths = [folder / hashlib.sha1(data).hexdigest() for data in inputs]
    for path, data in zip(paths, inputs, strict=True):
        path.write_bytes(data)
    return paths


def write_inputs(name, folder):
    found = [finding.data for finding in FINDINGS if finding.target == name]
    write_each([*TARGETS[name].seeds(), *found], folder)
