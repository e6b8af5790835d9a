"""Finds the exact values in what leaves the prompt, each with what it is."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from langgraph_ctx.compaction.passages import Passage
from langgraph_ctx.history.content import parse_json
from langgraph_ctx.history.identity import reference
from langgraph_ctx.redaction import redact_secrets

_WORD = r"[\w@/#$€£][\w@/.#:+-]{2,}"
_EXACT = r"[\d_/@]|[a-z][A-Z]|\w\.[a-z]{2}"
_PHRASE = (
    r"\b(?:[A-Z][a-z]+(?: [A-Z][a-z]+)+|[A-Za-z]+ \d{1,3}(?:st|nd|rd|th|, \d{4})?)\b(?![.:/-]\d)"
)
_NAMES = ("name", "title", "label")
_LONGEST_VALUE = 160
_SCANNED_CHARACTERS = 60_000
_DEEPEST = 8
_CROWD = 12  # In a message with more values than this, each of them counts for less.
_WEIGHTS = {"user": 3.0, "call": 3.0, "assistant": 2.0, "tool": 1.0}

USER, ASSISTANT = "the user wrote", "you wrote"


class Value(NamedTuple):
    text: str
    origin: str
    """Who wrote it, or the call that returned it."""
    holder: str
    """The JSON object around it. A number after a tab tells apart objects of one name."""
    key: str
    """Its JSON key, or the words around it."""
    refs: str
    """References to the messages that all of the above come from."""
    score: float
    shown: bool = False


def merged(
    known: Sequence[Value], passages: Sequence[Passage], parameters: Collection[str], half_life: int
) -> list[Value]:
    """Old and new values, in order of appearance, scored by their use and recency.

    A mention loses half its worth with each `half_life` characters that follow it. `parameters`
    are the names that tools take: a value under such a key is likely to be needed.
    """
    age = sum(map(_length, passages))
    fading = 0.5 ** (age / half_life)
    values = {value.text: value for value in known}
    scores = {value.text: value.score * fading for value in known}
    for passage in passages:
        age -= _length(passage)
        found: dict[str, Value] = {}
        for value in _values(passage, parameters):
            if value.text not in found or _clarity(value) > _clarity(found[value.text]):
                found[value.text] = value
        weight = 0.5 ** (age / half_life) / math.sqrt(max(len(found) / _CROWD, 1))
        for text, value in found.items():
            scores[text] = scores.get(text, 0.0) + value.score * weight
            if text not in values or _clarity(value) > _clarity(values[text]):
                values.pop(text, None)
                values[text] = value
    return [Value(*value[:5], scores[text]) for text, value in values.items()]


def _length(passage: Passage) -> int:
    return min(len(passage.text), 4000) + 200


def _clarity(value: Value) -> int:
    """How well a label says what its value is."""
    if value.origin in (USER, ASSISTANT):
        return 3 if value.origin == USER else 0
    if value.origin.startswith("you "):
        return 2
    return 4 if value.key else 1


def _values(passage: Passage, parameters: Collection[str]) -> Iterator[Value]:
    refs = " ".join(map(reference, dict.fromkeys([passage.id, passage.caller])))
    if passage.role == "tool":
        origin = f"{_described(*passage.calls[0])} returned" if passage.calls else "a tool returned"
        data = parse_json(passage.text)
        found = _in_json(data, parameters) if data is not None else _in_output(passage.text)
        for text, holder, key, score in found:
            yield Value(text, origin, holder, key, refs, score * _WEIGHTS["tool"])
        return
    origin = USER if passage.role == "user" else ASSISTANT
    for text, around in _in_dialogue(passage.text):
        weight = _WEIGHTS[passage.role] * (0.3 if " " in text else _shape(text))
        yield Value(text, origin, "", around, refs, weight)
    for name, arguments in passage.calls:
        for text, _, key, score in _in_json(parse_json(arguments), ()):
            yield Value(text, f"you called {name} with", "", key, refs, score * _WEIGHTS["call"])


def _described(name: str, arguments: str) -> str:
    data = parse_json(arguments)
    given = ", ".join(map(str, data.values())) if isinstance(data, dict) else ""
    given = " ".join(given[:400].split())
    return f"{name}({given if len(given) <= 60 else f'{given[:30]}…{given[-29:]}'})"


def _shape(word: str) -> float:
    """Ids and paths must be copied exactly. Amounts and dates are passed on less often."""
    return 0.4 if re.fullmatch(r"[$€£]?\d+[.,]\d+|[$€£]\d+|\d{1,3}|\d{4}-\d\d-\d\d.*", word) else 1


def _words(text: str) -> list[str]:
    if len(text) > _SCANNED_CHARACTERS:
        text = f"{text[: _SCANNED_CHARACTERS // 2]} {text[-_SCANNED_CHARACTERS // 2 :]}"
    exact = re.compile(_EXACT).search
    words = (word.rstrip(".:+-") for word in dict.fromkeys(re.findall(_WORD, text)))
    return [word for word in words if 3 <= len(word) <= _LONGEST_VALUE and exact(word)]


def _in_output(text: str) -> Iterator[tuple[str, str, str, float]]:
    labelled = re.findall(r"(?m)^[-* ]{0,4}([A-Z][\w ]{1,24}): +(\S+)", text[:_SCANNED_CHARACTERS])
    keys = {value.rstrip(".,"): key for key, value in labelled}
    for word in _words(text):
        yield word, "", keys.get(word, ""), _shape(word)


def _in_dialogue(text: str) -> Iterator[tuple[str, str]]:
    for word in (*_words(text)[:200], *re.findall(_PHRASE, text[:4000])):
        at = text.find(word)
        before = text[max(at - 60, 0) : at].rpartition("\n")[2].split(" ")[-5:]
        after = text[at + len(word) : at + len(word) + 30].partition("\n")[0].split(" ")[:2]
        yield word, redact_secrets(" ".join(before) + word + " ".join(after)).strip()


def _in_json(data: Any, parameters: Collection[str]) -> Iterator[tuple[str, str, str, float]]:
    objects = 0

    def walk(item: Any, holder: str, key: str, depth: int) -> Iterator[tuple[str, str, str, float]]:
        nonlocal objects
        if depth > _DEEPEST or item is None or isinstance(item, bool):
            return
        if isinstance(item, list):
            for entry in item:
                yield from walk(entry, holder, key, depth + 1)
        elif isinstance(item, dict):
            objects += 1
            name = next((item[k] for k in _NAMES if isinstance(item.get(k), str)), "")
            inner = f"{name[:40] or key[:40]}\t{objects}" if depth else ""
            for field, entry in item.items():
                keyed_by_id = len(field) >= 4 and any(map(str.isdigit, field[-3:-1]))
                if keyed_by_id and isinstance(entry, dict) and field not in entry.values():
                    yield field[:_LONGEST_VALUE], inner, key, 1.0
                by_id = keyed_by_id and isinstance(entry, dict)
                if not (depth and entry is name):
                    yield from walk(entry, inner, key if by_id else field[:40], depth + 1)
        else:
            wanted = 3 if key.removesuffix("s") in parameters else 1
            yield from ((text, holder, key, score * wanted) for text, score in _scalar(str(item)))

    return walk(data, "", "", 0)


def _scalar(text: str) -> Iterator[tuple[str, float]]:
    words = _words(text)
    if len(text) > 40 or text.count(" ") > 3 or "\n" in text:
        yield from ((word, _shape(word)) for word in words)
    elif text:
        yield text, max(map(_shape, words)) * (0.5 if " " in text else 1) if words else 0.2
