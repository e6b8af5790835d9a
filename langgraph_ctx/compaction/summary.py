"""Builds the summary message: updates its notes, and shows the best of them within its cap."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import TypeVar

from langchain_core.messages import BaseMessage, HumanMessage

from langgraph_ctx.compaction import cues
from langgraph_ctx.compaction.clipping import Count
from langgraph_ctx.compaction.groups import HISTORY, Group, flatten
from langgraph_ctx.compaction.notes import SAID_HEADING, SUMMARY_ID, VALUES_HEADING, Notes, Said
from langgraph_ctx.compaction.passages import Passage
from langgraph_ctx.compaction.ranking import names_of, picked, ranked
from langgraph_ctx.compaction.values import Value, merged
from langgraph_ctx.history.content import full_text, text_of
from langgraph_ctx.history.identity import id_of, reference
from langgraph_ctx.history.marks import MADE, kind_of, made, mark_of
from langgraph_ctx.tokens.counter import Counter

T = TypeVar("T")

PROSE_SHARE = 0.4
_SAID_SHARE = 0.2
_PUNCTUATION = 0.02  # Allowing for it saves measuring the summary twice.
_REACH = 1.2
_SPARE = 3
_RECENT = 10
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
    values = merged(notes.values, passages, parameters)
    return replace(notes, said=tuple(said.values()), values=tuple(values))


def fitted(notes: Notes, prompt: Sequence[Group], tokens: int, cap: int, counter: Counter) -> Notes:
    """Shows what is worth most in `tokens`, and forgets what would not fit even in `cap`."""
    history = [message for group in prompt if group.kind in HISTORY for message in group.messages]
    visible = "\n".join(map(full_text, history))
    remembered = _take_said(_best_first(notes.said), cap, counter.text)
    spoken = [
        *(text_of(m) for m in history[-_RECENT:] if m.type != "tool"),
        *(s.text for s in remembered),
    ]
    values = ranked(notes.values, "\n".join(spoken), cap)
    notes = replace(notes, said=tuple(item for item in notes.said if item in remembered))
    return _showing(notes, values, visible, tokens, _REACH * cap / max(tokens, 1), counter)


def _showing(
    notes: Notes, values: list[Value], visible: str, tokens: int, reach: float, counter: Counter
) -> Notes:
    """Some of the user's words, then the values that the prompt lacks, then more of the words."""
    count = counter.text
    bare = Notes(prose=notes.prose, prose_shown=True, recall=notes.recall)
    if count(bare.text) > tokens:
        bare = replace(bare, prose_shown=False)
    room = tokens - count(bare.text) - count(SAID_HEADING) - count(VALUES_HEADING) - 4
    room -= int(room * _PUNCTUATION)
    said = _best_first(notes.said)
    first = _take_said(said, int(room * _SAID_SHARE), count)
    room -= sum(first.values())
    visible = "\n".join([*(item.text for item in first), visible])
    picks = picked(_lacking(values, visible), room, counter)
    room -= sum(pick.tokens for pick in picks)
    more = _take_said([item for item in said if item not in first], room, count)
    while True:
        result = replace(
            notes,
            prose_shown=bare.prose_shown,
            said=tuple(item._replace(shown=item in first or item in more) for item in notes.said),
            shown=names_of(picks),
        )
        result = _pruned(result, values, reach)
        over = count(result.text) - tokens
        if over <= 0 or not (first or picks or more):
            return result
        while over > 0 and (first or picks or more):
            over -= picks.pop().tokens if picks and not more else (more or first).popitem()[1]


def summary_message(
    notes: Notes,
    previous: BaseMessage | None,
    before: Sequence[Group],
    after: Sequence[Group],
    follows: Group | None,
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
        follows=reference(follows.id) if follows else None,
        notes=notes.dump(),
    )
    return HumanMessage(notes.text, id=SUMMARY_ID, response_metadata=mark)


def _said(passage: Passage, length: int) -> Iterator[Said]:
    if cues.is_small_talk(passage.text):
        return
    ref, text = reference(passage.id), " ".join(passage.text[: 2 * length].split())
    opening = text if len(text) <= length else text[:length].rsplit(" ", 1)[0] + " …"
    yield Said(opening, ref, cues.states_constraint(opening))
    if opening != text and cues.states_constraint(" ".join(passage.text[:4000].split())):
        later = (" ".join(s.split()) for s in cues.sentences(passage.text[:4000]))
        binding = [s for s in later if s not in opening and cues.states_constraint(s)]
        yield from (Said(s, ref, True) for s in binding[:3] if len(s) <= _SAID_CHARACTERS)


def _best_first(said: Sequence[Said]) -> list[Said]:
    """The first request, the last, then constraints, then the rest, newest first."""
    rest = sorted(said[-2:0:-1], key=lambda item: not item.binding)
    return [*said[:1], *said[1:][-1:], *rest]


def _lacking(values: list[Value], visible: str) -> Iterator[Value]:
    words_of = re.compile(r"[^\W_]+").findall
    words = set(words_of(visible))  # These rule out most values faster than a search would.
    for value in values:
        may_stand = value.name == value.text and words.issuperset(words_of(value.text))
        if not (may_stand and _stands_in(visible, value.text)):
            yield value


def _stands_in(text: str, value: str) -> bool:
    """Whether the value is there by itself, and not only inside a longer word or number."""
    at = text.find(value)
    for _ in range(20):
        if at < 0:
            break
        if not (
            text[at - 1 : at].isalnum() or text[at + len(value) : at + len(value) + 1].isalnum()
        ):
            return True
        at = text.find(value, at + 1)
    return False


def _take_said(said: Sequence[Said], tokens: int, count: Count) -> dict[Said, int]:
    taken = {}
    for item in said[: max(tokens, 0) // 4]:
        if (cost := count(item.text) + 4) <= tokens:
            taken[item] = cost
            tokens -= cost
    return taken


def _pruned(notes: Notes, values: list[Value], reach: float) -> Notes:
    """Each checkpoint holds the notes, so what ranks far below all that is shown is forgotten."""
    said = _within(reach, _best_first(notes.said), attrgetter("shown"))
    best = {v.name: v for v in _within(reach, values, lambda value: value.name in notes.shown)}
    return replace(
        notes,
        said=tuple(item for item in notes.said if item in said),
        values=tuple(best[value.name] for value in notes.values if value.name in best),
    )


def _within(reach: float, items: list[T], is_shown: Callable[[T], bool]) -> list[T]:
    shown = max((n for n, item in enumerate(items, 1) if is_shown(item)), default=len(items))
    return items[: int(shown * reach) + _SPARE]
