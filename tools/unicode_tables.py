"""Prints src/text/tokenizer/unicode_tables.h, for clang-format, by questioning `tokenizers`.

Run it when tests/integration/test_tokenizer_unicode.py fails after an upgrade of `tokenizers`.
It needs the `regex` package, for the newest Unicode, and Python 3.11, for Unicode 14: the version
in the oldest PCRE2 that we support.
"""

import bisect
import importlib
import unicodedata
from collections.abc import Iterator

regex = importlib.import_module("regex")
tokenizers = importlib.import_module("tokenizers")

CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code <= 0xDFFF]

HEADER = """\
/* unicode_tables.h: written by tools/unicode_tables.py, for unicode.c alone. */
#ifndef SNUG_TEXT_TOKENIZER_UNICODE_TABLES_H
#define SNUG_TEXT_TOKENIZER_UNICODE_TABLES_H

#include <stdint.h>

typedef struct CodeRange {{
    uint32_t first;
    uint32_t last;
}} CodeRange;

typedef struct StandIn {{
    CodeRange range;
    uint32_t code;
}} StandIn;

/* Characters whose category in tokenizers' regular expressions is newer than Unicode 14. */
static const StandIn stand_ins[] = {{
{stand_ins},
}};

/* Characters that decompose or combine, but are newer than tokenizers' normalization tables. */
static const CodeRange never_normalized[] = {{
{never_normalized},
}};

#endif"""


def ranges(values: dict[int, int]) -> Iterator[tuple[int, int, int]]:
    """Runs of consecutive keys with one value, as (first, last, value)."""
    for first in sorted(values):
        if values.get(first - 1) == values[first]:
            continue
        last = first
        while values.get(last + 1) == values[first]:
            last += 1
        yield first, last, values[first]


def find_stand_ins() -> dict[int, int]:
    """The nearest older character of the category, as it is most likely of the same script."""
    stand_ins = {}
    everything = "".join(CHARACTERS)

    for category in sorted({unicodedata.category(c) for c in CHARACTERS} - {"Cn", "Co"}):
        keep = tokenizers.normalizers.Replace(tokenizers.Regex(rf"\P{{{category}}}+"), "")
        members = keep.normalize_str(everything)
        old = [c for c in members if unicodedata.category(c) == category]

        for new in set(members) - set(old):
            assert len(new.encode()) >= 3
            place = bisect.bisect(old, new)
            near = old[max(place - 1, 0) : place + 1]
            stand_ins[ord(new)] = next(ord(c) for c in near if len(c.encode()) == len(new.encode()))

    return stand_ins


def find_never_normalized() -> dict[int, int]:
    active = regex.findall(r"[\P{ccc=0}\P{dt=none}\p{NFC_QC=M}]", "".join(CHARACTERS))
    decompose = tokenizers.normalizers.NFKD().normalize_str

    # The second halves of old compositions need not be marks.
    halves = {c for composed in active for c in decompose(composed)[1:]}

    def is_inert(character: str) -> bool:
        probe = f"\u0345{character}\u0334"  # Any other mark would move past one of these.
        return bool(decompose(probe) == probe) and character not in halves

    return {ord(c): 0 for c in active if is_inert(c)}


def main() -> None:
    assert unicodedata.unidata_version == "14.0.0", "run this with Python 3.11"

    stand_ins = (f"{{{{0x{a:X}, 0x{b:X}}}, 0x{c:X}}}" for a, b, c in ranges(find_stand_ins()))
    inert = (f"{{0x{a:X}, 0x{b:X}}}" for a, b, _ in ranges(find_never_normalized()))
    print(HEADER.format(stand_ins=", ".join(stand_ins), never_normalized=", ".join(inert)))


if __name__ == "__main__":
    main()
