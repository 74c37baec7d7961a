"""Draws the first table of docs/performance.md as docs/performance.svg.

python3 bench/chart.py
"""

from html import escape
from itertools import dropwhile, takewhile
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"

ENGINES = {"snug": "#0f857a", "ik_llama.cpp": "#e39a12", "llama.cpp": "#8a9199"}
LABEL_WIDTH = 150
PANEL_WIDTH = 250
BAR_WIDTH_MAX = 195
BAR_HEIGHT = 13
ROW_HEIGHT = 54
TOP = 64

Row = dict[str, str]


def first_table(page: str) -> list[Row]:
    lines = dropwhile(lambda line: not line.startswith("|"), page.splitlines())
    head, _, *body = (
        [cell.strip() for cell in line.strip("|").split("|")]
        for line in takewhile(lambda line: line.startswith("|"), lines)
    )
    return [dict(zip(head, cells, strict=True)) for cells in body]


def speed(row: Row, engine: str) -> float:
    return float(row[engine].replace(",", "") or 0)


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def panel(x: int, test: str, rows: list[Row], files: list[str]) -> list[str]:
    fastest = max(speed(row, engine) for row in rows for engine in ENGINES)
    shapes = [text(x, TOP - 12, test, 'font-weight="bold"')]

    for row in rows:
        for number, (engine, colour) in enumerate(ENGINES.items()):
            y = TOP + files.index(row["File"]) * ROW_HEIGHT + number * (BAR_HEIGHT + 1)
            width = BAR_WIDTH_MAX * speed(row, engine) / fastest
            size = f'width="{width:.1f}" height="{BAR_HEIGHT}"'
            shapes.append(f'<rect x="{x}" y="{y}" {size} fill="{colour}"/>')
            shapes.append(text(x + width + 4, y + 11, row[engine], 'font-size="11"'))
    return shapes


def main() -> None:
    rows = first_table((DOCS / "performance.md").read_text())
    files = list(dict.fromkeys(row["File"] for row in rows))
    tests = list(dict.fromkeys(row["Test"] for row in rows))

    shapes = ['<rect width="100%" height="100%" fill="white"/>', text(10, 22, "Tokens a second")]
    for number, (engine, colour) in enumerate(ENGINES.items()):
        x = LABEL_WIDTH + 120 * number
        shapes.append(f'<rect x="{x}" y="11" width="13" height="13" fill="{colour}"/>')
        shapes.append(text(x + 18, 22, engine))

    shapes += [text(10, TOP + 25 + i * ROW_HEIGHT, name) for i, name in enumerate(files)]
    for number, test in enumerate(tests):
        of_test = [row for row in rows if row["Test"] == test]
        shapes += panel(LABEL_WIDTH + number * PANEL_WIDTH, test, of_test, files)

    width = LABEL_WIDTH + len(tests) * PANEL_WIDTH
    height = TOP + len(files) * ROW_HEIGHT
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="13" fill="#222">'
    )
    (DOCS / "performance.svg").write_text("\n".join([opening, *shapes, "</svg>\n"]))


if __name__ == "__main__":
    main()
