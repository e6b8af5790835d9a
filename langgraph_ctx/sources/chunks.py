"""Chooses the best chunks of a source, and writes them as one labelled block."""

import html
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from langgraph_ctx.compaction.clipping import Count, clip_data
from langgraph_ctx.compaction.notes import defused
from langgraph_ctx.history.content import to_json
from langgraph_ctx.sources.source import Source

_LONGEST_LABEL = 120
_LEAST_TEXT = 16


class Chunk(NamedTuple):
    text: str
    label: str = ""
    """The attributes of a document's tag."""
    score: float | None = None


def chunks_of(value: Any, source: Source) -> list[Chunk]:
    """Best first, without blank, low-scoring and repeated ones."""
    items = value if isinstance(value, list | tuple) else [value]
    chunks = [_chunk(item) for item in items if item is not None and item != {}]
    chunks.sort(key=lambda chunk: math.inf if chunk.score is None else -chunk.score)
    unique: dict[str, Chunk] = {}
    for chunk in chunks:
        if source.min_score is None or chunk.score is None or chunk.score >= source.min_score:
            unique.setdefault(" ".join(chunk.text.lower().split()), chunk)
    unique.pop("", None)
    return list(unique.values())[: source.max_chunks]


def block(key: str, chunks: list[Chunk], tokens: int, count: Count) -> tuple[str, bool]:
    """The text of the layer, empty if nothing fits, and whether `tokens` cut it short."""
    opening = f"<context {_attribute('name', key)}>\n"
    left = tokens - count(opening + "</context>")
    parts: list[str] = []
    cut = False
    for chunk in chunks:
        text = defused(chunk.text)
        if (cost := count(_tagged(chunk, text)) + 1) > left:
            cut = True
            room = left - count(_tagged(chunk, "")) - 4
            if parts or room < _LEAST_TEXT:  # Only the best chunk is worth a part of itself.
                continue
            text, cost = clip_data(text, room, count, " [… clipped to fit …] "), left
        parts.append(_tagged(chunk, text))
        left -= cost
    return (opening + "\n".join(parts) + "\n</context>" if parts else ""), cut


def _chunk(item: Any) -> Chunk:
    score = None
    if isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[1], int | float):
        item, score = item  # As `similarity_search_with_relevance_scores` returns them.
    if hasattr(item, "model_dump"):
        item = item.model_dump()
    if not (isinstance(item, Mapping) and "page_content" in item):
        return Chunk(item if isinstance(item, str) else to_json(item), score=score)
    about = item.get("metadata") or {}
    if score is None:
        score = about.get("score", about.get("relevance_score"))
    names = {"id": item.get("id") or about.get("id")}
    names |= {name: about.get(name) for name in ("title", "source", "version", "date")}
    label = "".join(" " + _attribute(k, v) for k, v in names.items() if v is not None)
    return Chunk(item["page_content"], label or " ", None if score is None else float(score))


def _attribute(name: str, value: object) -> str:
    return f'{name}="{html.escape(" ".join(str(value).split())[:_LONGEST_LABEL])}"'


def _tagged(chunk: Chunk, text: str) -> str:
    return f"<document{chunk.label.rstrip()}>\n{text}\n</document>" if chunk.label else text
