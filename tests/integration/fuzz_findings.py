"""Inputs at which a fuzzer once stopped, cut down to what mattered."""

from typing import NamedTuple

from fuzz_messages import texts, u32
from fuzz_seeds import parts


class Finding(NamedTuple):
    target: str
    name: str
    data: bytes
    refusal: str | None = None  # A part of the message, or None for an input that is valid.


FINDINGS = [
    Finding(
        "requests",
        "a NUL token is a key of top_logprobs",
        b"10" + parts({"prompt": "a", "logprobs": 2, "stream": True}, "\0"),
    ),
    Finding(
        "cluster",
        "a head announces the longest config, and sends none",
        b"2" + texts(bytes(32) + u32(0, 4 << 20) + texts("model")),
        "the head sent a malformed piece",
    ),
]
