"""Inputs that once crashed, hung or misled a parser, cut down to what mattered."""

from typing import NamedTuple


class Finding(NamedTuple):
    target: str
    name: str
    data: bytes
    refusal: str | None = None  # A part of the message, or None for an input that is valid.


FINDINGS = []
