"""Takes messages, their text, and what was made from them out of stored values."""

import copy
import dataclasses
from collections.abc import Collection, Iterator
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Send
from pydantic import BaseModel

from langgraph_ctx.compaction.memo import MEMO_KEY
from langgraph_ctx.compaction.notes import Notes
from langgraph_ctx.history.content import calls_of, text_of
from langgraph_ctx.history.identity import reference
from langgraph_ctx.history.marks import annotated, kind_of, mark_of
from langgraph_ctx.sources import memory
from langgraph_ctx.transcript.index import Entry, key_of
from langgraph_ctx.transcript.records import CHANNEL, is_record, sealed
from langgraph_ctx.transcript.rewrite import with_values

FORGOTTEN = "[forgotten]"
_TELLING = 12  # A shorter text, such as "yes", is no trace of a message where it occurs.


class Eraser:
    """Removes messages by id. `study` lets it also find their text and what was made from them."""

    def __init__(self, message_ids: Collection[str]) -> None:
        self.ids = frozenset(message_ids)
        self.met: set[str] = set()
        self._keys = set(map(key_of, self.ids))
        self._refs = set(map(reference, self.ids))
        self._texts: set[str] = set()
        self._innocent: set[str] = set()
        self._summaries: dict[str, BaseMessage] = {}
        self._cleaned: dict[str, BaseMessage] = {}
        self.order: list[str] = []
        """The ids of a transcript, which let a summary's `covers` lose an end of a run."""

    def study(self, found: CheckpointTuple) -> None:
        """Call with every row of the thread, from old to new."""
        values = [found.checkpoint["channel_values"], [w[2] for w in found.pending_writes or ()]]
        messages = [item for item in _within(values) if isinstance(item, BaseMessage)]
        whole = {m.id for m in messages if m.id in self.ids and not kind_of(m)}
        for message in messages:
            if message.id in self.ids and message.type != "remove":
                self.met.add(message.id or "")
                leaves = _within([call["args"] for call in calls_of(message)])
                self._texts |= {text_of(message), *(s for s in leaves if isinstance(s, str))}
        for message in (m for m in messages if kind_of(m) == "summary"):
            self._summaries[str(message.text)] = message
            if self.met <= whole and not is_record(found):  # None of them has been summarized yet.
                self._innocent.add(Notes.of(message).prose)

    def __call__(self, found: CheckpointTuple) -> CheckpointTuple:
        values = found.checkpoint["channel_values"]
        if is_record(found):
            return with_values(found, {CHANNEL: self._record(values[CHANNEL])})
        writes = [(task, key, self._channel(key, v)) for task, key, v in found.pending_writes or ()]
        cleaned = with_values(found, {key: self._channel(key, v) for key, v in values.items()})
        return cleaned._replace(pending_writes=writes, metadata=self._clean(found.metadata))

    def _channel(self, key: str, value: Any) -> Any:
        if key == MEMO_KEY and self._texts:  # The view is rebuilt, and long-term memory reread.
            void = ("view", "asked")
            return {
                k: {n: v for n, v in memo.items() if n not in void} for k, memo in value.items()
            }
        return self._clean(value)

    def _record(self, record: dict[str, Any]) -> dict[str, Any]:
        record = {k: self._clean(v) if k in ("messages", "edits") else v for k, v in record.items()}
        if "index" in record:
            record["index"] = [list(Entry(*e).erasing(self._keys)) for e in record["index"]]
            record["summaries"] = [self._audited(summary) for summary in record["summaries"]]
        return sealed(record)

    def _audited(self, summary: dict[str, Any]) -> dict[str, Any]:
        covers = []
        for first, last in summary["covers"]:
            run = [first, last]
            if not self.ids.isdisjoint(run) and set(run) <= set(self.order):
                run = self.order[self.order.index(first) : self.order.index(last) + 1]
            if run := [name for name in run if name not in self.ids]:
                covers.append([run[0], run[-1]])
        text = summary["text"]
        if self._texts:
            known = self._summaries.get(text)
            text = str(self._summary(known).text) if known else FORGOTTEN
        return {**summary, "covers": covers, "text": text}

    def _clean(self, value: Any) -> Any:
        if self._is_target(value):
            return []
        if isinstance(value, str):
            return self._scrubbed(value)
        if isinstance(value, BaseMessage):
            kind = kind_of(value)
            if kind == "summary" and self._texts:
                return self._summary(value)
            if value.id and kind != "source":  # Another message's words are its own.
                return value
        if isinstance(value, dict):
            if value.get("id") and "content" in value:
                return value
            return {key: self._clean(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._clean(item) for item in value if not self._is_target(item)]
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(map(self._clean, value))
        names = _attributes(value)
        cleaned = copy.copy(value) if names else value
        for name in names:
            object.__setattr__(cleaned, name, self._clean(getattr(value, name)))
        return cleaned

    def _is_target(self, value: Any) -> bool:
        if isinstance(value, BaseMessage):
            remembered = bool(self._texts) and mark_of(value).get("key") == memory.KEY
            return value.id in self.ids or remembered
        name = value.get("id") if isinstance(value, dict) and "content" in value else None
        return isinstance(name, str) and name in self.ids

    def _scrubbed(self, text: str) -> str:
        for trace in sorted(self._texts, key=len, reverse=True):
            if len(trace) >= _TELLING:
                text = text.replace(trace, FORGOTTEN)
        return text

    def _summary(self, message: BaseMessage) -> BaseMessage:
        key = repr(message.response_metadata)
        if key not in self._cleaned:
            notes, said = Notes.of(message), "\n".join(self._texts)
            notes = dataclasses.replace(
                notes,
                prose=notes.prose if notes.prose in self._innocent else "",
                said=tuple(item for item in notes.said if item.ref not in self._refs),
                values=tuple(
                    value
                    for value in notes.values
                    if self._refs.isdisjoint(value.refs.split()) and value.text not in said
                ),
                backlog=tuple(item for item in notes.backlog if item[0] not in self.ids),
            )
            cleaned = annotated(message, notes=notes.dump())
            self._cleaned[key] = cleaned.model_copy(update={"content": notes.render()})
        return self._cleaned[key]


def ids_in(found: CheckpointTuple) -> set[str]:
    values = [found.checkpoint["channel_values"], [w[2] for w in found.pending_writes or ()]]
    messages = (item for item in _within(values) if isinstance(item, BaseMessage))
    return {m.id for m in messages if m.id and not m.id.startswith(("langgraph_ctx-", "__"))}


def _attributes(value: Any) -> list[str]:
    if isinstance(value, BaseModel):
        return list(vars(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [field.name for field in dataclasses.fields(value)]
    return ["arg"] if isinstance(value, Send) else []


def _within(value: Any) -> Iterator[Any]:
    """The messages and plain values inside a value."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _within(item)
    elif not isinstance(value, BaseMessage) and (names := _attributes(value)):
        yield from _within([getattr(value, name) for name in names])
    else:
        yield value
