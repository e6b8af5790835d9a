"""Chooses the values that are worth their tokens."""

from collections.abc import Iterable, Sequence
from itertools import islice

from langgraph_ctx.compaction.clipping import Count
from langgraph_ctx.compaction.values import ASSISTANT, USER, WITHIN, Value, held_by

_HALF_LIFE = 0.08  # The age that halves a value's worth, for each token of the summary's cap.
_TOKENS_FOR_EACH_NAMED_CALL = 250
_SPOKEN_OF = 3
_MOST_PASSED_OVER = 20


def ranked(values: Sequence[Value], dialogue: str, cap: int) -> list[Value]:
    """The values that are worth remembering, best first.

    Worth is use and recency for each token, and more for an object that `dialogue` names.
    """
    dialogue = dialogue.lower()
    names = {value.holder.rpartition("\t")[0] for value in values}
    spoken = {name for name in names if len(name) > 3 and name.lower() in dialogue}

    def worth(value: Value) -> float:
        tokens = 2 + len(value.key if value.origin in (USER, ASSISTANT) else value.text) / 5
        use = value.use * (_SPOKEN_OF if value.holder.rpartition("\t")[0] in spoken else 1)
        return use / (1 + value.age / (_HALF_LIFE * cap)) / tokens

    best = sorted(values, key=worth, reverse=True)[: cap * 2 // 5]
    # A call costs as much to name as five values, so plain output often names only its tool.
    plain = dict.fromkeys(value.origin for value in best if not value.key)
    named = set(islice(plain, cap // _TOKENS_FOR_EACH_NAMED_CALL))
    return [v if v.key or v.origin in named else v._replace(origin=_by_tool(v)) for v in best]


def chosen(values: Iterable[Value], tokens: int, count: Count) -> tuple[set[str], int]:
    """The texts of the first values that fit with their labels, and the tokens left over."""
    taken: set[str] = set()
    labels: set[tuple[str, ...]] = set()
    bare: dict[str, int] = {}  # Values with no label of their own, which a longer one can hold.
    held: set[str] = set()
    passed_over = 0
    for value in values:
        if tokens < 4 or passed_over > _MOST_PASSED_OVER:
            break
        is_bare = not value.key or value.key.endswith(WITHIN)
        if is_bare and value.text in held:
            continue
        new = [label for label in _labels(value) if label not in labels and label[-1]]
        size = 0 if value.origin in (USER, ASSISTANT) else count(f" {value.text}")
        parts = held_by(value.text)
        replaced = parts.intersection(bare)
        cost = (
            size + sum(count(label[-1]) + 1 for label in new) - sum(map(bare.__getitem__, replaced))
        )
        if cost <= tokens:
            tokens -= cost
            taken.add(value.text)
            labels.update(new)
            held |= parts
            for part in replaced:
                taken.remove(part)
                del bare[part]
            if is_bare:
                bare[value.text] = size
        else:
            passed_over += 1
    return taken, tokens


def _labels(value: Value) -> list[tuple[str, ...]]:
    name, _, own_id = value.holder.rpartition("\t")
    labels = [(value.origin,), (value.origin, name), (value.origin, "key", value.key)]
    key, _, text = own_id.partition("=")
    return labels if (key, text) == (value.key, value.text) else [*labels, (value.origin, text)]


def _by_tool(value: Value) -> str:
    name, bracket, _ = value.origin.partition("(")
    return f"{name} returned" if bracket else name
