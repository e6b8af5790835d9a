"""Chooses the values that are worth their tokens."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from langgraph_ctx.compaction.values import ASSISTANT, USER, WITHIN, Value, clock, held_by
from langgraph_ctx.tokens.counter import Counter as TokenCounter

_HALF_LIFE = 0.08  # The age that halves a value's worth, for each token of the summary's cap.
_TOKENS_FOR_EACH_NAMED_CALL = 250
_SPOKEN_OF = 3
_POOL = 1.5  # The values that are remembered, as a multiple of what the cap can show.
_MOST_PASSED_OVER = 20


class Pick(NamedTuple):
    name: str
    tokens: int
    holds: set[str]
    """Earlier picks that can be read off this one, and so need no place of their own."""


def ranked(values: Sequence[Value], dialogue: str, cap: int) -> list[Value]:
    """The values that are worth remembering, best first.

    Worth is use and recency for each token, and more for an object that `dialogue` names.
    """
    dialogue = dialogue.lower()
    names = {holder: holder.rpartition("\t")[0] for holder in {value.holder for value in values}}
    spoken = {key for key, name in names.items() if len(name) > 3 and name.lower() in dialogue}
    halved = clock(values) + _HALF_LIFE * cap

    # What every record says in a part of it, such as its country, tells none from another.
    alike = Counter((value.key, value.text) for value in values if value.holder)

    def worth(value: Value) -> float:
        use = value.use * (_SPOKEN_OF if value.holder in spoken else 1)
        if value.holder and not value.key.endswith("status"):
            use /= alike[value.key, value.text]
        return use / (halved - value.seen) / _rough_tokens(value)

    best = sorted(values, key=worth, reverse=True)
    del best[bisect(list(accumulate(map(_rough_tokens, best))), _POOL * cap) :]
    # A call costs as much to name as five values, so plain output often names only its tool.
    plain = dict.fromkeys(value.origin for value in best if not value.key)
    named = set(islice(plain, cap // _TOKENS_FOR_EACH_NAMED_CALL))
    return [v if v.key or v.origin in named else v._replace(origin=_by_tool(v)) for v in best]


def picked(values: Iterable[Value], tokens: int, counter: TokenCounter) -> list[Pick]:
    """The first values that fit with their labels. Any start of the list stands by itself."""
    candidates = [(value, _own_text(value), _labels(value)) for value in values]
    texts = {label[-1] for _, _, needed in candidates for label in needed}
    count = counter.prepared(texts.union(text for _, text, _ in candidates))
    picks: list[Pick] = []
    labels: set[tuple[str, ...]] = set()
    bare: dict[str, int] = {}  # Values with no label of their own, which a longer one can hold.
    held: set[str] = set()
    passed_over = 0
    for value, text, needed in candidates:
        if tokens < 4 or passed_over > _MOST_PASSED_OVER:
            break
        is_bare = not value.key or value.key.endswith(WITHIN)
        if is_bare and value.text in held:
            continue
        cost = size = count(text)
        new = [label for label in needed if label[-1] and label not in labels]
        for label in new:
            cost += count(label[-1]) + 1
        parts = held_by(value.text)
        replaced = bare.keys() & parts
        cost -= sum(map(bare.__getitem__, replaced))
        if cost > tokens:
            passed_over += 1
            continue
        tokens -= cost
        picks.append(Pick(value.name, cost, replaced))
        labels.update(new)
        held |= parts
        for part in replaced:
            del bare[part]
        if is_bare:
            bare[value.text] = size
    return picks


def names_of(picks: Sequence[Pick]) -> frozenset[str]:
    return frozenset(pick.name for pick in picks).difference(*(pick.holds for pick in picks))


def _rough_tokens(value: Value) -> float:
    return 2 + len(value.key if value.origin in (USER, ASSISTANT) else value.text) / 5


def _own_text(value: Value) -> str:
    """What was said is shown by its label alone, which quotes it."""
    return "" if value.origin in (USER, ASSISTANT) else f" {value.text}"


def _labels(value: Value) -> list[tuple[str, ...]]:
    name, _, own_id = value.holder.rpartition("\t")
    labels = [(value.origin,), (value.origin, name), (value.origin, "key", value.key)]
    key, _, text = own_id.partition("=")
    return labels if (key, text) == (value.key, value.text) else [*labels, (value.origin, text)]


def _by_tool(value: Value) -> str:
    name, bracket, _ = value.origin.partition("(")
    return f"{name} returned" if bracket else name
