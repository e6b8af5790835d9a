"""Keeps other people's text from acting on a terminal, or as Markdown."""

import json
import re
from collections.abc import Iterator, Sequence

# Controls but tab and newline, line separators, bidirectional overrides and lone surrogates.
_ACTIVE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """With each character that a terminal would obey spelled out, as JSON spells it."""
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return inert(text).replace("\n", "\\n").replace("\t", "\\t")


def json_line(value: object) -> str:
    return inert(json.dumps(value, ensure_ascii=False))


def code_block(text: str) -> str:
    fence = _ticks(text, 3)
    return f"{fence}text\n{inert(text)}\n{fence}"


def code_span(text: str) -> str:
    ticks, pad = _ticks(text, 1), " " if "`" in text or not text else ""
    return f"{ticks}{pad}{one_line(text)}{pad}{ticks}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def table(rows: Sequence[Sequence[str]], align: str) -> Iterator[str]:
    """Lines in columns. `align` holds a `<` or a `>` for each."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 60) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (f"{c:{side}{width}}" for c, side, width in zip(row, align, widths, strict=True))
        yield "  ".join(padded).rstrip()


def _ticks(text: str, least: int) -> str:
    """More backticks than any run in the text, so that it cannot close its own quotation."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
