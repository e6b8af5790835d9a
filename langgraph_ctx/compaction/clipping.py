"""Cuts text and JSON down to a number of tokens, in time that is linear in their size."""

import re
from collections.abc import Callable
from itertools import islice
from typing import Any

from langgraph_ctx.compaction.relevance import scores
from langgraph_ctx.history.content import parse_json, to_json

Count = Callable[[str], int]

_PASSAGE = r"[^\n]{1,500}(?:[.!?。](?:\s|$)|\n)|[\s\S]{1,500}"
_RANKED_CHARACTERS = 4_000_000
_MOST_PASSAGES = 12
_DEEPEST = 12


def clip_text(text: str, tokens: int, count: Count, marker: str, focus: str = "") -> str:
    """The start and the end, around `marker`, with the passages that best match `focus`."""
    if (size := count(text)) <= tokens:
        return text
    spans = _best_passages(text, focus) if focus else []
    characters = int(len(text) * (tokens - count(marker)) / size)
    while characters > 0:
        clipped = _excerpt(text, characters, spans, marker)
        if (size := count(clipped)) <= tokens:
            return clipped
        characters = int(characters * 0.97 * tokens / size)
    return marker


def clip_data(text: str, tokens: int, count: Count, marker: str, focus: str = "") -> str:
    """Like `clip_text`, but JSON is shortened by its structure and stays valid."""
    value = parse_json(text)
    if value is None or count(text) <= tokens:
        return clip_text(text, tokens, count, marker, focus)
    return to_json(clip_json(value, tokens, count, marker, focus))


def clip_json(value: Any, tokens: int, count: Count, marker: str, focus: str = "") -> Any:
    """An object or array with fewer items, shorter strings and, at need, less depth."""
    named = {word for word in re.findall(r"[\w-]{4,}", focus) if not word.isalpha()}
    picks: dict[int, list[int]] = {}

    def mentioned(items: list[Any]) -> list[int]:
        if id(items) not in picks:
            pattern = re.compile("|".join(map(re.escape, sorted(named)[:50])))
            hits = (at for at, item in enumerate(items) if pattern.search(to_json(item)))
            picks[id(items)] = list(islice(hits, 3))
        return picks[id(items)]

    def shrunk(item: Any, level: int, depth: int) -> Any:
        if isinstance(item, str):
            size = 40 + 20 * level
            return item if len(item) <= size else _excerpt(item, size, [], "…")
        if not isinstance(item, dict | list) or not item:
            return item
        if depth > min(level + 2, _DEEPEST):
            return "…"
        if isinstance(item, dict):
            pairs = islice(item.items(), 12 + level)
            kept = {key: shrunk(entry, level, depth + 1) for key, entry in pairs}
            rest = len(item) - len(kept)
            return {**kept, "…": f"{rest} more keys"} if rest else kept
        chosen = {*range(min(level, len(item))), len(item) - 1}
        if named and len(chosen) < len(item):
            chosen.update(mentioned(item))
        items = [shrunk(item[at], level, depth + 1) for at in sorted(chosen)]
        if rest := len(item) - len(items):
            items.insert(level, f"… {rest} more items")
        return items

    def marked(item: Any) -> Any:
        return {**item, "_clipped": marker} if isinstance(item, dict) else [*item, marker]

    best, low, high = marked(type(value)()), -1, tokens
    level = 0
    while high - low > max(1, low // 8):  # Doubles until it overshoots, then bisects.
        candidate = marked(shrunk(value, level, 1))
        if count(to_json(candidate)) <= tokens:
            best, low = candidate, level
        else:
            high = level
        level = min(2 * low + 2, (low + high) // 2)
    return best


def shares(sizes: list[int], total: int) -> list[int]:
    """Splits `total` so that small parts stay whole and large ones get the same."""
    cap = 0
    for position, size in enumerate(sorted(sizes)):
        cap = max(total, 0) // (len(sizes) - position)
        if size > cap:
            break
        total -= size
    return [min(size, cap) for size in sizes]


def _best_passages(text: str, focus: str) -> list[tuple[int, int]]:
    spans = [match.span() for match in re.finditer(_PASSAGE, text[:_RANKED_CHARACTERS])]
    ranked = sorted(
        zip(scores(focus, [text[start:end] for start, end in spans]), spans, strict=True),
        key=lambda pair: -pair[0],
    )
    best = [(start, end) for score, (start, end) in ranked[:_MOST_PASSAGES] if score > 1]
    # An answer often runs on past the sentence that names its subject.
    return [(start, min(end + 200, len(text))) for start, end in best]


def _excerpt(text: str, characters: int, passages: list[tuple[int, int]], marker: str) -> str:
    spans, left = [], characters
    for start, end in passages:
        if left - (end - start) >= characters // 3:
            spans.append((start, end))
            left -= end - start
    head = left * 3 // 5
    spans += [(0, head), (len(text) - (left - head), len(text))]
    parts: list[str] = []
    reached = 0
    for start, end in sorted(spans):
        if start > reached:
            parts.append(" […] " if marker in parts else marker)
        parts.append(text[max(start, reached) : end])
        reached = max(reached, end)
    return "".join(parts)
