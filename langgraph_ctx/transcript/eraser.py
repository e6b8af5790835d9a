"""Takes messages, their text, and what was made from them out of stored values."""

import copy
import dataclasses
import re
from collections import deque
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.constants import START

from langgraph_ctx.compaction.memo import MEMO_KEY
from langgraph_ctx.compaction.notes import Notes
from langgraph_ctx.history.content import to_json
from langgraph_ctx.history.identity import reference
from langgraph_ctx.history.marks import annotated, kind_of, mark_of
from langgraph_ctx.sources import memory
from langgraph_ctx.transcript import audit
from langgraph_ctx.transcript.index import Entry, key_of
from langgraph_ctx.transcript.records import CHANNEL, is_record, sealed
from langgraph_ctx.transcript.rewrite import with_values
from langgraph_ctx.transcript.traces import Traces, attributes
from langgraph_ctx.transcript.window import as_messages, is_foreign_summary

FORGOTTEN = "[forgotten]"
_TELLING = 12  # A shorter text, such as "yes", is a trace of a message only where that came in.


class Eraser:
    """Removes messages by id, and whatever else a study of the thread has traced to them."""

    def __init__(self, traces: Traces, order: Mapping[str, int]) -> None:
        self._traces, self._order = traces, order
        self._keys = set(map(key_of, traces.ids))
        self._refs = set(map(reference, traces.ids))
        texts = traces.texts | {a for a in traces.arguments if not traces.is_still_passed(a)}
        self._telling = sorted((t for t in texts if len(t) >= _TELLING), key=len)[::-1]
        self._said = "\n".join(traces.texts | traces.arguments)
        self._cleaned: dict[str, tuple[str, str]] = {}

    def __call__(self, found: CheckpointTuple) -> CheckpointTuple:
        values = found.checkpoint["channel_values"]
        if is_record(found):
            return with_values(found, {CHANNEL: self._record(values[CHANNEL])})
        arrival = found.checkpoint["id"] in self._traces.arrivals
        writes = [(t, k, self._entry(k, v, arrival)) for t, k, v in found.pending_writes or ()]
        values = {k: self._entry(k, v, arrival and k == START) for k, v in values.items()}
        metadata: Any = {k: v if _is_name(v) else self._clean(v) for k, v in found.metadata.items()}
        return with_values(found, values)._replace(pending_writes=writes, metadata=metadata)

    def _entry(self, key: object, value: Any, arrival: bool) -> Any:
        if key == MEMO_KEY and self._traces.met and isinstance(value, dict):
            void = ("view", "asked")  # The view is rebuilt, and long-term memory reread.
            return {
                k: {n: v for n, v in memo.items() if n not in void} for k, memo in value.items()
            }
        if key == "args" and isinstance(value, dict):  # A call on its way to a tool or a reviewer.
            if self._traces.is_still_passed(whole := to_json(value)):
                return value
            if whole in self._traces.arguments:
                return dict.fromkeys(value, FORGOTTEN)
        return self._clean(value, arrival)

    def _record(self, record: dict[str, Any]) -> dict[str, Any]:
        record = {k: self._clean(v) if k in ("messages", "edits") else v for k, v in record.items()}
        if "index" in record:
            record["index"] = [list(Entry(*e).erasing(self._keys)) for e in record["index"]]
            record["summaries"] = list(map(self._audited, record["summaries"]))
        return sealed(record)

    def _audited(self, note: audit.Note) -> audit.Note:
        note = audit.without(note, self._traces.ids, self._order)
        if self._traces.met:
            known = self._traces.summaries.get(note["text"])
            note["text"] = str(self._summary(known).text) if known else FORGOTTEN
        return note

    def _clean(self, value: Any, arrival: bool = False) -> Any:
        if self._is_target(value):
            return []
        if isinstance(value, str):
            return (
                FORGOTTEN
                if arrival and value and value in self._traces.texts
                else self._scrubbed(value)
            )
        if isinstance(value, BaseMessage):
            kind, studied = kind_of(value), self._traces.met
            if studied and kind == "summary":
                return self._summary(value)
            if studied and is_foreign_summary(value) and value.text not in self._traces.innocent:
                return value.model_copy(update={"content": FORGOTTEN})
            if value.id and kind != "source":  # Another message's words are its own.
                return value
        if isinstance(value, dict):
            if value.get("id") and "content" in value and as_messages([value]):
                return value
            return {self._key(key): self._entry(key, item, arrival) for key, item in value.items()}
        if isinstance(value, deque):
            return deque(self._clean(list(value), arrival), value.maxlen)
        if isinstance(value, set | frozenset):
            return type(value)(self._clean(list(value), arrival))
        if isinstance(value, list):
            return [self._clean(item, arrival) for item in value if not self._is_target(item)]
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(self._clean(item, arrival) for item in value)
        names = attributes(value)
        cleaned = copy.copy(value) if names else value
        for name in names:
            object.__setattr__(cleaned, name, self._entry(name, getattr(value, name), arrival))
        return cleaned

    def _key(self, key: object) -> object:
        """A single word may be the name of a field, which the graph needs."""
        return self._scrubbed(key) if isinstance(key, str) and not _is_name(key) else key

    def _is_target(self, value: Any) -> bool:
        if isinstance(value, BaseMessage):
            remembered = bool(self._traces.met) and mark_of(value).get("key") == memory.KEY
            return value.id in self._traces.ids or remembered
        name = value.get("id") if isinstance(value, dict) and "content" in value else None
        return isinstance(name, str) and name in self._traces.ids

    def _scrubbed(self, text: str) -> str:
        for trace in self._telling:
            # Replacing where nothing matches would turn a StrEnum's member into a plain string.
            # A name that was only passed to a tool is the graph's own, and the graph may need it.
            if trace in text and (trace in self._traces.texts or not _is_name(text)):
                text = text.replace(trace, FORGOTTEN)
        return text

    def _summary(self, message: BaseMessage) -> BaseMessage:
        key = mark_of(message).get("notes", "")
        if key not in self._cleaned:
            notes = Notes.of(message)
            notes = dataclasses.replace(
                notes,
                prose=notes.prose if notes.prose in self._traces.innocent else "",
                said=tuple(item for item in notes.said if item.ref not in self._refs),
                values=tuple(
                    value
                    for value in notes.values
                    if self._refs.isdisjoint(value.refs.split()) and value.text not in self._said
                ),
                backlog=tuple(item for item in notes.backlog if item[0] not in self._traces.ids),
            )
            self._cleaned[key] = notes.dump(), notes.text
        dumped, text = self._cleaned[key]
        return annotated(message, notes=dumped).model_copy(update={"content": text})


def _is_name(value: object) -> bool:
    """An id, address, path or choice, as opposed to prose or JSON."""
    return isinstance(value, str) and bool(re.fullmatch(r"[\w@.:/+-]+", value, re.ASCII))
