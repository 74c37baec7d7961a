"""Every tiny model, gathered from the MODELS of the tiny_*.py modules beside this one."""

import importlib
from pathlib import Path

from tiny_models import Writer

MODELS: dict[str, Writer] = {}

for source in sorted(Path(__file__).parent.glob("tiny_*.py")):
    if source.stem != __name__:
        MODELS |= getattr(importlib.import_module(source.stem), "MODELS", {})
