"""Replaces passwords, keys, tokens and card numbers in text, and spares ordinary identifiers.

Every pattern starts at a literal or at the start of a run and repeats possessively or a bounded
number of times, which keeps the time linear on any input.
"""

import bisect
import json
import re

from langgraph_ctx.redaction.assigned import named_values
from langgraph_ctx.redaction.formats import FORMATS
from langgraph_ctx.redaction.shapes import MARK, Span, compiled
from langgraph_ctx.redaction.spoken import spoken_secrets
from langgraph_ctx.redaction.structured import contained_passwords, tabled_passwords

__all__ = ["MARK", "redact_secrets"]

_FINDERS = (*FORMATS, named_values, spoken_secrets, contained_passwords, tabled_passwords)
_MAX_PASSES = 4


def redact_secrets(text: str) -> str:
    """`text` with each secret replaced by `[secret]`. JSON stays valid JSON."""
    # A mark changes the context of its neighbours, which can show one of them to be a secret.
    for _ in range(_MAX_PASSES):
        if not (spans := _secret_spans(text)):
            break
        text = _redact_json(text, spans) if _is_json(text) else _replace(text, spans)
    return text


def _secret_spans(text: str) -> list[Span]:
    # Lowering only ASCII keeps every offset.
    lowered = text.encode("ascii", "replace").decode().lower()
    merged: list[Span] = []
    for start, end in sorted(span for find in _FINDERS for span in find(text, lowered)):
        if merged and start <= merged[-1][1]:
            earlier = merged.pop()
            start, end = earlier[0], max(end, earlier[1])
        merged.append((start, end))
    return merged


def _replace(text: str, spans: list[Span]) -> str:
    parts, done = [], 0
    for start, end in spans:
        # A number after a quoted key gets the key's quotes, for JSON within other text.
        key = compiled(r'(\\*")\s*:\s*$').search(text, max(0, start - 16), start)
        quote = key[1] if key and text[start:end].isdigit() else ""
        parts += [text[done:start], quote, MARK, quote]
        done = end
    return "".join([*parts, text[done:]])


def _is_json(text: str) -> bool:
    if not text.lstrip().startswith(("{", "[", '"')):
        return False
    try:
        json.loads(text, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


def _redact_json(text: str, spans: list[Span]) -> str:
    """Redact within strings and numbers only, so that the structure and its layout stay."""
    starts, ends = zip(*spans, strict=True)

    def redact(token: re.Match[str]) -> str:
        start, end = token.span()
        inside = spans[bisect.bisect_right(ends, start) : bisect.bisect_left(starts, end)]
        if not inside:
            return token[0]
        if token[0].startswith('"'):
            last = end - start - 1
            clipped = [(max(a - start, 1), min(b - start, last)) for a, b in inside]
            if _is_json(redacted := _replace(token[0], [(a, b) for a, b in clipped if a < b])):
                return redacted
        return f'"{MARK}"'

    return compiled(r'"(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*+').sub(redact, text)
