"""The trail of compactions: what a segment notes of each, and how the notes are read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage, messages_from_dict

from langgraph_ctx.compaction.notes import SUMMARY_ID
from langgraph_ctx.history.marks import mark_of

Note = dict[str, Any]
"""`covers` holds the first and last id of each run of messages, less those in `but`."""

START = ""
"""In `covers`, the first message of the transcript."""


@dataclass(frozen=True)
class Compaction:
    """One entry of a thread's audit trail."""

    version: int
    summary: str
    """The summary as the model saw it."""
    messages: tuple[BaseMessage, ...]
    """The originals that left the prompt at this compaction."""


def new_summaries(
    known: Iterable[BaseMessage | None], summaries: Iterable[BaseMessage | None]
) -> list[Note]:
    seen, notes = {_identity(summary) for summary in known if summary}, []
    for summary in summaries:
        if summary and (identity := _identity(summary)) and identity not in seen:
            seen.add(identity)
            mark = mark_of(summary)
            notes.append(
                {"version": mark["version"], "text": str(summary.text), "covers": mark["covers"]}
            )
    return notes


def summary_in(view: Mapping[str, Any] | None) -> BaseMessage | None:
    made = (data for _, data in (view or {}).get("inserted", ()))
    return next(iter(messages_from_dict([d for d in made if d["data"]["id"] == SUMMARY_ID])), None)


def new_in_view(before: Mapping[str, Any] | None, now: Mapping[str, Any] | None) -> list[Note]:
    """Covers all that the view hides, since a run may compact many times between checkpoints."""
    if not now or now == before or "through" not in now:
        return []
    hidden = {"covers": [[START, now["through"]]], "but": now.get("but", [])}
    return [note | hidden for note in new_summaries([summary_in(before)], [summary_in(now)])]


def trail(notes: Iterable[Note], transcript: list[BaseMessage]) -> list[Compaction]:
    order = {START: 0} | {message.id: at for at, message in enumerate(transcript)}
    covered: set[int] = set()
    result: list[Compaction] = []
    for note in notes:
        if result and note["version"] <= result[-1].version:  # The summary was begun anew.
            covered.clear()
        runs = [(order[a], order[b]) for a, b in note["covers"] if a in order and b in order]
        span = {at for run in runs for at in range(min(run), max(run) + 1)} - covered
        span -= {order.get(name) for name in note.get("but", ())}
        covered |= span
        left = tuple(transcript[at] for at in sorted(span))
        result.append(Compaction(note["version"], note["text"], left))
    return result


def without(note: Note, gone: frozenset[str], order: Mapping[str, int]) -> Note:
    """The note, with each run that ended on one of `gone` ending on the nearest that stays."""
    covers = []
    for run in note["covers"]:
        if not gone.isdisjoint(run) and all(name in order for name in run if name != START):
            run = list(order)[order.get(run[0], 0) : order[run[1]] + 1]
        if run := [name for name in run if name not in gone]:
            covers += [[run[0], run[-1]]] if run[-1] != START else []
    return {**note, "covers": covers}


def _identity(summary: BaseMessage) -> tuple[int, str] | None:
    """None for another library's summary. One that was only refitted is still the same."""
    mark = mark_of(summary)
    return (mark["version"], mark["kept"]) if mark else None
