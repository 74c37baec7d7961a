"""Fails if a file of src/ includes a header from a layer that its own does not link.

Usage: python tools/check_layers.py [CHECKOUT]
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYER = re.compile(r"^snug_layer\((\w+)([^)]*)\)", re.MULTILINE)
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def read_layers(root: Path) -> dict[str, set[str]]:
    """Each layer with all that it may use. CMakeLists.txt declares them from the bottom up."""
    layers: dict[str, set[str]] = {}
    for name, links in LAYER.findall((root / "CMakeLists.txt").read_text()):
        layers[name] = {name}.union(*(layers[link] for link in re.findall(r"snug_(\w+)", links)))
    return layers


def upward_includes(root: Path) -> Iterator[str]:
    layers = read_layers(root)

    for path in sorted((root / "src").rglob("*.[ch]")):
        name = path.relative_to(root)
        own = name.parts[1]
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if not (match := INCLUDE.match(line)):
                continue

            used = match[1].split("/")[0]
            if ".." in match[1].split("/"):
                yield f"{name}:{number}: name {match[1]} by its path from src/"
            elif used in layers and used not in layers[own]:
                yield f"{name}:{number}: {own}/ may not use {used}/, which is not below it"


if __name__ == "__main__":
    checkout = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1]
    sys.exit("\n".join(upward_includes(checkout)) or 0)
