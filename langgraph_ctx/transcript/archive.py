"""Archives before loss. A checkpoint's transcript is its chain, then the rest of its window.

An append writes nothing more than the checkpoint. Before an original leaves the window or is
altered there, all that the chain lacks goes into a segment, and only then is the checkpoint stored.
"""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.types import _DeltaSnapshot, _TranscriptRef, _TranscriptWrite

from langgraph_ctx.history.identity import digest
from langgraph_ctx.history.marks import mark_of
from langgraph_ctx.lru import Lru
from langgraph_ctx.steps import Steps, call
from langgraph_ctx.transcript.chain import Chain
from langgraph_ctx.transcript.filtering import filtered
from langgraph_ctx.transcript.index import Index, version_of
from langgraph_ctx.transcript.position import Pointer, Position
from langgraph_ctx.transcript.records import (
    CHANNEL,
    PREFIX,
    Records,
    Saver,
    listed,
    namespace_of,
    thread_of,
)
from langgraph_ctx.transcript.window import Window

logger = logging.getLogger("langgraph_ctx")

GAP = (
    "Other code evicted messages of thread %r where no checkpoint saw them, so its transcript is "
    'incomplete. That happens under durability="exit", or when a thread was pruned before it was '
    'wrapped. Use durability="async" or "sync".'
)


@dataclass(frozen=True)
class Archive:
    saver: Saver
    messages_key: str
    redact: Callable[[str], str] | None
    indexes: Lru[Index] = field(default_factory=lambda: Lru(32 << 20))

    def chain(self, position: Position, key: str) -> Chain:
        records, pointer = Records(self.saver, thread_of(position.config)), position.pointer
        return Chain(records, pointer.heads.get(key), pointer.epoch, self.indexes)

    def shown(self, messages: Iterable[BaseMessage]) -> list[BaseMessage]:
        return [filtered(m, self.redact) for m in messages] if self.redact else list(messages)

    def stash(self, thread_id: str, window: list[BaseMessage], previous: str | None) -> Steps[str]:
        """Stores a window that no checkpoint will hold. The next one that is stored names it."""
        messages = [m if mark_of(m) else self.shown([m])[0] for m in window]
        name = digest("stash", previous or "", b"".join(map(version_of, messages)).hex())
        record, now = {"messages": messages, "previous": previous}, datetime.now(UTC).isoformat()
        yield from Records(self.saver, thread_id).write(name, record, now)
        return name

    def locate(self, found: CheckpointTuple, *, write: bool) -> Steps[Position]:
        """A checkpoint stored without the wrapper is adopted, by replaying its ancestors."""
        unadopted: list[RunnableConfig] = []
        oldest: CheckpointTuple | None = found
        while oldest and (pointer := Pointer.of(oldest)) is None:
            unadopted.append(oldest.config)
            step = oldest.metadata.get("step", -1)
            oldest = yield from self.parent(oldest)
        if oldest and pointer:
            position = Position.at(oldest.config, oldest.checkpoint, oldest.metadata)
            position.pointer = pointer
        else:
            position = Position(found.config)
            if step > -1:  # The history was cut off, and with it any pointer.
                position.pointer = yield from self._orphaned(found)
        for config in reversed(unadopted):
            each = (
                found if config is found.config else (yield call(self.saver, "get_tuple", config))
            )
            following = Position.at(each.config, each.checkpoint, each.metadata)
            position = yield from self.advance(position, following, write=write)
        return position

    def parent(self, found: CheckpointTuple) -> Steps[CheckpointTuple | None]:
        if not found.parent_config:
            return None
        parent: CheckpointTuple | None = yield call(self.saver, "get_tuple", found.parent_config)
        # Shallow savers answer with their one checkpoint, whichever is asked for.
        return parent if parent and parent.checkpoint["id"] != found.checkpoint["id"] else None

    def advance(self, before: Position, now: Position, *, write: bool) -> Steps[Position]:
        """Gives `now` its pointer. Without `write`, its windows carry what the chain lacks."""
        now.pointer = before.pointer
        for key in dict.fromkeys([self.messages_key, *now.memos]):
            if key not in now.values:  # A DeltaChannel's writes stay until its next snapshot.
                if not write and (carried := before.windows.get(key) or before.carried.get(key)):
                    now.carried[key] = carried
                continue
            old = yield from self.window(before, key)
            new = now.windows[key] = yield from self._stored(now, key, old)
            stashed, whole = yield from self._stashed(now, new, old)
            known = dict(old.originals) if write else old.originals
            summaries = _new_summaries([old, *stashed, new])
            if not whole or (now.step - before.step > 1 and not stashed and _overran(old, new)):
                logger.warning(GAP, thread_of(now.config))
                now.pointer = replace(now.pointer, gap=True)
            for window in stashed:
                known.update(window.originals)
            if not write:
                known.update(new.originals)
                new.originals = known
            elif summaries or not known.keys() <= new.originals.keys():
                messages = self.shown(new.originals.get(name, m) for name, m in known.items())
                label = _label(now.config, key)
                head = yield from self.chain(now, key).extended(messages, summaries, now.ts, label)
                if head:
                    now.pointer = replace(now.pointer, heads={**now.pointer.heads, key: head})
        return now

    def window(self, position: Position, key: str) -> Steps[Window]:
        if key not in position.windows:
            if key in position.values or key not in position.written:
                position.windows[key] = yield from self._stored(position, key, Window())
            else:
                position.windows[key] = yield from self._replayed(position, key)
        return position.windows[key]

    def _stored(self, position: Position, key: str, parent: Window) -> Steps[Window]:
        value = position.values.get(key)
        if isinstance(value, _TranscriptWrite):
            value = [*parent.messages[: value.base], *(entry.value for entry in value.entries)]
        return Window.of((yield from self.plain(position.config, value)), position.stash(key))

    def plain(self, config: RunnableConfig, value: Any) -> Steps[Any]:
        """The list behind what a channel stores."""
        if isinstance(value, _TranscriptRef):
            stored = yield call(self.saver, "get_transcript", config=config, ref=value)
            return [entry.value for entry in stored.entries]
        return value.value if isinstance(value, _DeltaSnapshot) else value

    def _replayed(self, position: Position, key: str) -> Steps[Window]:
        ask = call(self.saver, "get_delta_channel_history", config=position.config, channels=[key])
        history = (yield ask)[key]
        seed = Window.of((yield from self.plain(position.config, history.get("seed"))))
        if stash := position.stash(key):  # Only a snapshot can have changed it.
            seed.stashes.add(stash)
        window = seed.replay(value for _, _, value in history["writes"])
        stashed, _ = yield from self._stashed(position, window, seed)
        carried = position.carried.get(key, seed)
        for earlier in (seed, *stashed, window):
            carried.originals.update(earlier.originals)
        window.originals = carried.originals
        window.stashes |= seed.stashes
        return window

    def _stashed(self, at: Position, new: Window, old: Window) -> Steps[tuple[list[Window], bool]]:
        """The windows between these two, oldest first, and whether all of them were found."""
        records, seen = Records(self.saver, thread_of(at.config)), set(old.stashes)
        windows, whole = [], True
        stack: list[str | Window] = [*sorted(new.stashes - seen)]
        while stack:
            top = stack.pop()
            if isinstance(top, Window):
                windows.append(top)
            elif top not in seen:
                seen.add(top)
                if record := (yield from records.find(top)):
                    window = Window.of(record["messages"], record["previous"])
                    stack += [window, *sorted(window.stashes - seen)]
                whole = whole and record is not None
        return windows, whole

    def _orphaned(self, found: CheckpointTuple) -> Steps[Pointer]:
        def rank(segment: CheckpointTuple) -> tuple[str, int, str]:
            number = segment.checkpoint["channel_values"][CHANNEL]["number"]
            return segment.checkpoint["ts"], number, namespace_of(segment.config)

        heads = {}
        memos = Position.at(found.config, found.checkpoint, found.metadata).memos
        for key in dict.fromkeys([self.messages_key, *memos]):
            where = {"chain": _label(found.config, key)}
            if ranks := (yield listed(self.saver, thread_of(found.config), rank, filter=where)):
                heads[key] = max(ranks)[2].removeprefix(PREFIX)
        return Pointer(heads, epoch=found.checkpoint["id"] if heads else "")


def _label(config: RunnableConfig, key: str) -> str:
    return digest(namespace_of(config), key)


def _overran(old: Window, new: Window) -> bool:
    """Whether an eviction reached past all that the last checkpoint held."""
    last = next(reversed(old.originals), None)
    return last not in new.originals if last else new.summary is not None


def _new_summaries(windows: list[Window]) -> list[dict[str, Any]]:
    summaries, last = [], windows[0].summary
    for summary in (window.summary for window in windows[1:]):
        if summary is not None and summary is not last and (mark := mark_of(summary)):
            before = mark_of(last) if last else {}
            if [before.get(k) for k in ("version", "kept")] != [mark["version"], mark["kept"]]:
                text = str(summary.text)
                summaries.append(
                    {"version": mark["version"], "text": text, "covers": mark["covers"]}
                )
        last = summary or last
    return summaries
