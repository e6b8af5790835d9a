"""Finds the exact values in what leaves the prompt, each with what it is."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

from langgraph_ctx.compaction.json_clipping import NAME_KEYS, own_id
from langgraph_ctx.compaction.markers import LABEL, MARKER
from langgraph_ctx.compaction.passages import Passage
from langgraph_ctx.history.content import parse_json, to_json
from langgraph_ctx.history.identity import reference

_WORD = r"https?://[^\s\"'<>)\]]+|[\w@/#$€£+](?:[\w@/.#-]|(?<=\d)[:+](?=\d)|\+(?=\w{1,30}@)){2,}"
_EXACT = r"[\d_/@]|[a-z][A-Z]|\w\.[a-z]{2}"
_PHRASE = (
    r"\b(?:[A-Z][a-z]++(?: [A-Z][a-z]++)+|[A-Za-z]++ \d{1,3}(?:st|nd|rd|th|, \d{4})?)\b(?![.:/-]\d)"
)
_QUANTITY = r"[$€£]?\d+[.,]\d+|[$€£]\d+|\d{4}-\d\d-\d\d.*"
_PLAIN_NAME = r"[A-Za-z.:+-]+|\d{1,3}"
_STATE = rf"[^\d_/@]*|-?\d{{1,4}}|-?(?:{_QUANTITY})"
_TIME = r"(?:\d{4}-\d\d-\d\dT)?\d\d?:\d\d\S*"
_OURS = f"{MARKER}|{LABEL}"
_CJK = r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+"
_FILE = r"\.(?:[a-z]{1,2}|com|csv|docx|html|json|log|org|pdf|png|sql|toml|txt|xlsx|yaml|yml)$"
_LONGEST_VALUE = 160
_SCANNED_CHARACTERS = 60_000
_DEEPEST = 8
_CROWD = 60
_FEW_TIMES = 5  # More of them, with no label, are the stamps of a log.
_WEIGHTS = {"user": 8.0, "call": 6.0, "assistant": 1.5, "tool": 1.0}

USER, ASSISTANT = "the user wrote", "you wrote"
WITHIN = "\t"
"""Ends the key of a value that was only a part of that key's text."""

_Found = tuple[str, str, str, float]  # The text, holder, key and use of a value.


class Value(NamedTuple):
    text: str
    origin: str
    """Who wrote it, or the call that returned it."""
    holder: str
    """The name of the JSON object around it, a tab, and that object's id or else a number."""
    key: str
    """Its JSON key, or the words around it."""
    refs: str
    """References to the messages that all of the above come from."""
    use: float
    """Grows with each mention, most of all by the user or in a call."""
    seen: int
    """The time of its last mention, by `clock`."""
    name: str
    """An id is the same wherever it stands. A status or an amount belongs to its place."""


def value_of(
    text: str, origin: str, holder: str, key: str, refs: str, use: float, seen: int = 0
) -> Value:
    placed = key and origin.endswith(" returned") and _is_state(text, key)
    name = "\n".join((text, origin, holder, key)) if placed else text
    return Value(text, origin, holder, key, refs, use, seen, name)


@lru_cache(4096)
def _is_state(text: str, key: str) -> bool:
    named = key.lower().endswith(("status", "state"))
    return named or (not key.endswith(WITHIN) and re.fullmatch(_STATE, text) is not None)


def clock(values: Iterable[Value]) -> int:
    """Time is the text that has left the prompt, in hundreds of characters."""
    return max(map(attrgetter("seen"), values), default=0)


def merged(
    known: Sequence[Value], passages: Sequence[Passage], parameters: Collection[str]
) -> list[Value]:
    """Old and new values, in order of appearance.

    `parameters` are the names that tools take: a value under such a key is likely to be needed.
    """
    now = clock(known)
    values = {value.name: value for value in known}
    for passage in passages:
        now += _length(passage)
        found: dict[str, Value] = {}
        for value in _values(passage, parameters):
            if (name := value.name) not in found or _clarity(value) > _clarity(found[name]):
                found[name] = value
        if places := {value[1:4] for name, value in found.items() if name != value.text}:
            # The same call has answered anew.
            values = {n: v for n, v in values.items() if n == v.text or v[1:4] not in places}
        crowd = max(len(found) / _CROWD, 1)
        alike = Counter(value.key for value in found.values() if value.holder)
        for name, value in found.items():
            use = value.use / (crowd * alike.get(value.key, 1)) ** 0.5  # One of many is worth less.
            if old := values.get(name):  # That a tool repeats it is little sign that it is needed.
                less, more = sorted((use, old.use))
                use = more + less * (0.2 if passage.role == "tool" else 1)
                if _clarity(value) > _clarity(old):
                    del values[name]
                else:
                    value = old
            values[name] = Value(*value[:5], round(use, 2), now, name)
    return list(values.values())


def _length(passage: Passage) -> int:
    return min(len(passage.text) + sum(len(given) for _, given in passage.calls), 4000) // 100 + 1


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
            yield value_of(text, origin, holder, key, refs, score * _WEIGHTS["tool"])
        return
    origin = USER if passage.role == "user" else ASSISTANT
    for text, around in _in_dialogue(passage.text):
        weight = _WEIGHTS[passage.role] * (0.15 if " " in text else _shape(text))
        yield value_of(text, origin, "", around, refs, weight)
    for name, arguments in passage.calls:
        origin = f"you called {name} with"
        for text, _, key, score in _in_json(parse_json(arguments), ()):
            if text not in ("true", "false"):
                yield value_of(text, origin, "", key, refs, score * _WEIGHTS["call"])


def _described(name: str, arguments: str) -> str:
    data = parse_json(arguments)
    given = ", ".join(map(str, data.values())) if isinstance(data, dict) else ""
    given = " ".join(given[:400].split())
    return f"{name}({given if len(given) <= 40 else f'{given[:15]}…{given[-24:]}'})"


def _shape(word: str) -> float:
    """Ids and paths must be copied exactly. Amounts and dates are passed on less often, and a
    name made of plain words is the easiest to write anew."""
    if re.fullmatch(_PLAIN_NAME, word):
        return 0.5 if re.search(_FILE, word) else 0.02
    return 0.2 if re.fullmatch(_QUANTITY, word) else 1


def _words(text: str) -> list[str]:
    if len(text) > _SCANNED_CHARACTERS:
        text = f"{text[: _SCANNED_CHARACTERS // 2]} {text[-_SCANNED_CHARACTERS // 2 :]}"
    exact = re.compile(_EXACT).search
    # Most of a text is plain words, and these are ruled out faster than a pattern would.
    runs = dict.fromkeys(re.sub(_OURS, " ", text).replace("\\n", " ").split())
    odd = [run for run in runs if not (run.isalpha() and run.islower())]
    found = re.findall(_WORD, " ".join(filter(exact, odd)))
    if not text.isascii():  # Chinese and Japanese put no space around an id.
        found = [part for w in found for part in ([w] if "/" in w else re.split(_CJK, w))]
    words = (
        word.rstrip(".,:;+-").removeprefix("" if word[1:8].isdigit() else "+")
        for word in dict.fromkeys(found)
    )
    return [word for word in words if 3 <= len(word) <= _LONGEST_VALUE and exact(word)]


def held_by(word: str) -> set[str]:
    """The word, and the shorter names and paths that can be read off it."""
    if "." not in word and "/" not in word:
        return {word}
    cuts = [at for at, character in enumerate(word) if character in "./"][-8:]
    slashes = [at for at in cuts if word[at] == "/"]
    starts = [0, *slashes, *[at + 1 for at in cuts]]
    ends = [*cuts, *[at + 1 for at in slashes], len(word)]
    return {word[start:end] for start in starts for end in ends if start < end}


def _in_output(text: str) -> Iterator[_Found]:
    labelled = re.findall(r"(?m)^[-* ]{0,4}([A-Z][\w ]{1,24}): +(\S+)", text[:_SCANNED_CHARACTERS])
    keys = {value.rstrip(".,"): key for key, value in labelled}
    words = _words(text)
    times = {word for word in words if ":" in word and re.fullmatch(_TIME, word)} - keys.keys()
    for word in words:
        if word not in times or len(times) <= _FEW_TIMES:
            yield word, "", keys.get(word, ""), _shape(word)


def _in_dialogue(text: str) -> Iterator[tuple[str, str]]:
    for word in (*_words(text)[:200], *re.findall(_PHRASE, text[:4000])):
        at = text.find(word)
        before = text[max(at - 60, 0) : at].rpartition("\n")[2].split(" ")[-5:]
        after = text[at + len(word) : at + len(word) + 40].partition("\n")[0].split(" ")[:3]
        start = re.split(r"[.!?] |[。！？，]", " ".join(before))[-1]
        end = re.split(r"[.!?,;:](?: |$)|[。！？，；]", " ".join(after))[0]
        yield word, (start + word + end).strip()


def _in_json(data: Any, parameters: Collection[str]) -> Iterator[_Found]:
    objects = itertools.count()

    def wanted(parent: str, key: str) -> int:
        if key.endswith("status"):
            return 4
        key = key.removesuffix("s")
        return 4 if key in parameters or f"{parent.removesuffix('s')}_{key}" in parameters else 1

    def walk(item: Any, holder: str, parent: str, key: str, depth: int) -> Iterator[_Found]:
        if depth > _DEEPEST or item is None:
            return
        if isinstance(item, bool):
            if depth == 1 and not parent and key:  # Often all that says whether a call worked.
                yield to_json(item), holder, key, 0.15
        elif isinstance(item, list):
            for entry in item:
                yield from walk(entry, holder, parent, key, depth + 1)
        elif isinstance(item, dict):
            name = next((item[k] for k in NAME_KEYS if isinstance(item.get(k), str)), "")
            inner = f"{name[:40] or key[:40]}\t{own_id(item) or next(objects)}" if depth else ""
            for field, given in item.items():
                entry = {} if given == "…" else given  # All that clipping has left of an object.
                by_id = any(map(str.isdigit, field[-3:-1])) and isinstance(entry, dict)
                if by_id and field not in entry.values():
                    yield field[:_LONGEST_VALUE], f"{key[:40]}\tid={field[:40]}", "id", 3
                if field != "_clipped" and not (depth and entry is name):
                    yield from walk(entry, inner, key, key if by_id else field[:40], depth + 1)
        elif (text := str(item)).count(" ") > 3 or "\n" in text or (len(text) > 40 and " " in text):
            yield from ((word, holder, key + WITHIN, _shape(word)) for word in _words(text))
        elif 0 < len(text) <= _LONGEST_VALUE:
            shape = max([0.15, *map(_shape, _words(text))]) * (0.5 if " " in text else 1)
            yield text, holder, key, shape * wanted(parent, key)

    return walk(data, "", "", "", 0)
