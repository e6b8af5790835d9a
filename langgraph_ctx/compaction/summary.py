"""Builds the summary message: updates its notes, and shows the best of them within its cap."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from langchain_core.messages import BaseMessage, HumanMessage

from langgraph_ctx.compaction import cues
from langgraph_ctx.compaction.clipping import Count
from langgraph_ctx.compaction.groups import HISTORY, Group, flatten
from langgraph_ctx.compaction.notes import SAID_HEADING, SUMMARY_ID, VALUES_HEADING, Notes, Said
from langgraph_ctx.compaction.passages import Passage
from langgraph_ctx.compaction.values import ASSISTANT, USER, Value, merged
from langgraph_ctx.history.content import full_text
from langgraph_ctx.history.identity import id_of, reference
from langgraph_ctx.history.marks import MADE, kind_of, made, mark_of

PROSE_SHARE = 0.4
_SAID_SHARE = 0.25
_HALF_LIFE = 40  # Characters for each token of the cap: about three prompts' worth.
_SAID_CHARACTERS = 240


def noted(
    notes: Notes, passages: Sequence[Passage], parameters: Collection[str], cap: int
) -> Notes:
    """The notes, with the values and the user's words of what has just left."""
    said = {item.text: item for item in notes.said}
    for passage in passages:
        if passage.role == "user":
            # The first request usually states the task.
            length = _SAID_CHARACTERS if said else max(_SAID_CHARACTERS // 2, cap // 2)
            for item in _said(passage, length):
                if item.text != next(iter(said), None):
                    said.pop(item.text, None)  # What is said again counts as recent.
                    said[item.text] = item
    values = merged(notes.values, passages, parameters, _HALF_LIFE * cap)
    return replace(notes, said=tuple(said.values()), values=tuple(values))


def fitted(notes: Notes, prompt: Sequence[Group], tokens: int, cap: int, count: Count) -> Notes:
    """Shows what is worth most in `tokens`, and forgets what would not fit even in `cap`."""
    visible = "\n".join(full_text(m) for g in prompt if g.kind in HISTORY for m in g.messages)
    said = sorted(notes.said, key=_said_order(notes.said).__getitem__)
    values = sorted(notes.values, key=lambda value: -value.score)[: cap // 3]
    notes = _pruned(notes, _take_said(said, cap, count), values)
    said = sorted(notes.said, key=_said_order(notes.said).__getitem__)
    bare = Notes(prose=notes.prose, prose_shown=True, recall=notes.recall)
    bare = replace(bare, prose_shown=count(bare.render()) <= tokens)
    room = tokens - count(bare.render())
    while True:
        left = room - count(SAID_HEADING) - count(VALUES_HEADING) - 4
        first = _take_said(said, int(left * _SAID_SHARE), count)
        known = "\n".join([visible, *(item.text for item in first)])
        left -= sum(first.values())
        chosen = _take_values((v for v in values if v.text not in known), left, count)
        rest = [item for item in said if item not in first]
        shown = first | _take_said(rest, left - sum(chosen.values()), count)
        result = replace(
            notes,
            prose_shown=bare.prose_shown,
            said=tuple(item._replace(shown=item in shown) for item in notes.said),
            values=tuple(value._replace(shown=value.text in chosen) for value in notes.values),
        )
        over = count(result.render()) - tokens
        if over <= 0 or room <= 0:
            return result
        room -= over + 8


def summary_message(
    notes: Notes, previous: BaseMessage | None, before: Sequence[Group], after: Sequence[Group]
) -> HumanMessage:
    """`covers` holds the first and last id of each run of messages that left at this version."""
    kept = [id_of(message) for message in flatten(after) if kind_of(message) not in MADE]
    staying = set(kept)
    originals = (id_of(message) for message in flatten(before) if kind_of(message) not in MADE)
    runs = [list(run) for stays, run in groupby(originals, staying.__contains__) if not stays]
    mark = made(
        "summary",
        version=(mark_of(previous)["version"] if previous else 0) + 1,
        covers=[[run[0], run[-1]] for run in runs],
        kept=" ".join(map(reference, kept)),
        notes=notes.dump(),
    )
    return HumanMessage(notes.render(), id=SUMMARY_ID, response_metadata=mark)


def _said(passage: Passage, length: int) -> Iterator[Said]:
    if cues.is_small_talk(passage.text):
        return
    ref, text = reference(passage.id), " ".join(passage.text[: 2 * length].split())
    opening = text if len(text) <= length else text[:length].rsplit(" ", 1)[0] + " …"
    yield Said(opening, ref, cues.states_constraint(opening))
    if opening != text:
        later = (" ".join(s.split()) for s in cues.sentences(passage.text[:4000]))
        binding = [s for s in later if s not in opening and cues.states_constraint(s)]
        yield from (Said(s, ref, True) for s in binding[:3] if len(s) <= _SAID_CHARACTERS)


def _said_order(said: Sequence[Said]) -> dict[Said, tuple[int, int]]:
    """The first request, the last, then constraints, then the rest, newest first."""
    order = {item: (2 if item.binding else 3, -at) for at, item in enumerate(said)}
    if said:
        order[said[-1]], order[said[0]] = (1, 0), (0, 0)
    return order


def _take_said(said: Sequence[Said], tokens: int, count: Count) -> dict[Said, int]:
    taken = {}
    for item in said[: max(tokens, 0) // 4]:
        if (cost := count(item.text) + 4) <= tokens:
            taken[item] = cost
            tokens -= cost
    return taken


def _take_values(values: Iterator[Value], tokens: int, count: Count) -> dict[str, int]:
    taken: dict[str, int] = {}
    labels: set[tuple[str, ...]] = set()
    for value in values:
        if tokens < 4:
            break
        holder = value.holder.rpartition("\t")[0]
        quoted = value.origin in (USER, ASSISTANT)
        paths = [(value.origin,), (value.origin, holder), (value.origin, holder, value.key)]
        new = [path for path in paths if path not in labels and path[-1]]
        cost = sum(count(path[-1]) + 2 for path in new) + (0 if quoted else count(value.text) + 1)
        if cost <= tokens:
            taken[value.text] = cost
            tokens -= cost
            labels.update(new)
    return taken


def _pruned(notes: Notes, said: Collection[Said], values: Sequence[Value]) -> Notes:
    texts = {value.text for value in values}
    rounded = (v._replace(score=float(f"{v.score:.2g}")) for v in notes.values if v.text in texts)
    return replace(notes, said=tuple(s for s in notes.said if s in said), values=tuple(rounded))
