"""What each method of `TranscriptSaver` does, written once for sync and async."""

import asyncio
import logging
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    ChannelVersions,
    Checkpoint,
    CheckpointTuple,
    TranscriptConflictError,
)

from langgraph_ctx.compaction.view import applied
from langgraph_ctx.errors import ContextWarning, TranscriptError, require_at_least
from langgraph_ctx.history.marks import KEY
from langgraph_ctx.lru import Lru
from langgraph_ctx.steps import Call, Steps, call
from langgraph_ctx.transcript import rewrite, upkeep
from langgraph_ctx.transcript.archive import GAP, Archive
from langgraph_ctx.transcript.audit import Compaction
from langgraph_ctx.transcript.branch import Branch
from langgraph_ctx.transcript.position import Pointer, Position
from langgraph_ctx.transcript.records import address, namespace_of, thread_of
from langgraph_ctx.transcript.search import Hit, TextIndex, search

logger = logging.getLogger("langgraph_ctx")

_SAVE_TIMEOUT = 30
_POLL = 0.005


@dataclass(frozen=True)
class Keeper:
    archive: Archive
    positions: Lru[Position] = field(default_factory=lambda: Lru(64 << 20))
    """The checkpoints that a run may build on next. A miss costs one read."""
    text_indexes: Lru[TextIndex] = field(default_factory=lambda: Lru(256 << 20))
    failures: Lru[Exception] = field(default_factory=lambda: Lru(64))
    """By thread, so that a node does not wait for a checkpoint that will never be saved."""
    rewrites: dict[str, object] = field(default_factory=dict)
    said: set[str] = field(default_factory=set)

    def load(self, config: RunnableConfig) -> Steps[CheckpointTuple | None]:
        found = yield from self._get(config)
        if not namespace_of(config):  # A run begins.
            self.failures.pop(thread_of(config))
        if found is None:
            return None
        known = self.positions.pop(_name(found.config))
        if pointer := Pointer.of(found):
            position = Position.at(found.config, found.checkpoint, found.metadata)
            position.pointer = pointer
            position.sizes = known.sizes if known else {}
            self.positions.put(_name(found.config), position, position.weigh())
        return undressed(found)

    def store(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: Mapping[str, Any],
        new_versions: ChannelVersions,
    ) -> Steps[RunnableConfig]:
        archive, thread_id = self.archive, thread_of(config)
        parent = self.positions.pop(_name(config))
        if parent is None and config["configurable"].get("checkpoint_id"):
            found = yield call(archive.saver, "get_tuple", config)
            parent = (yield from archive.locate(found, write=True)) if found else None
        here = address(thread_id, namespace_of(config), checkpoint["id"])
        position = Position.at(here, checkpoint, metadata)
        parent = parent or Position(here)
        yield from archive.advance(parent, position, write=True)
        if position.step - parent.step > 1 and position.windows and not position.memos:
            self._say_once(
                'Under durability="exit", TranscriptSaver cannot see a message that code other '
                "than ContextNode makes and removes within one run."
            )
        dressed = {**metadata, KEY: position.pointer.dump()}
        put = call(archive.saver, "put", config, checkpoint, dressed, new_versions)
        stored: RunnableConfig = yield put
        self.positions.put(_name(here), position, position.weigh(parent))
        return stored

    @contextmanager
    def saving(self, config: RunnableConfig) -> Iterator[None]:
        try:
            yield
        except TranscriptConflictError:  # LangGraph tries again.
            raise
        except Exception as error:
            self.failures.put(thread_of(config), error)
            raise

    def delete(self, thread_id: str) -> Steps[None]:
        yield call(self.archive.saver, "delete_thread", f"{thread_id}{rewrite.STAGING}")
        yield call(self.archive.saver, "delete_thread", thread_id)
        self.text_indexes.clear()

    def copy(self, source: str, target: str) -> Steps[None]:
        yield from self._get(address(source))
        rows = yield from rewrite.catalog(self.archive.saver, source)
        yield from rewrite.copy(self.archive, source, target, rows)

    def prune(self, thread_ids: Sequence[str], strategy: str) -> Steps[None]:
        if isinstance(thread_ids, str):
            raise TypeError(f"thread_ids is a list of ids: write [{thread_ids!r}].")
        if isinstance(thread_ids, Mapping):
            raise TypeError("thread_ids is a list of ids, not a config.")
        if strategy not in ("keep_latest", "delete"):
            raise ValueError(f'strategy must be "keep_latest" or "delete", not {strategy!r}.')
        for name in map(str, thread_ids):
            if strategy == "delete":
                yield from self.delete(name)
            else:
                yield from self._alone(name, upkeep.prune(self.archive, name))

    def erasing(self, thread_id: str, work: Steps[None]) -> Steps[None]:
        try:
            yield from self._alone(thread_id, work)
        finally:
            self.text_indexes.clear()
            self.positions.clear()

    def _alone(self, thread_id: str, work: Steps[None]) -> Steps[None]:
        if self.rewrites.setdefault(thread_id, work) is not work:
            raise TranscriptError(rewrite.BUSY % thread_id)
        try:
            yield from work
        finally:
            del self.rewrites[thread_id]

    def transcript(
        self, config: RunnableConfig, limit: int | None, before: str | BaseMessage | None
    ) -> Steps[list[BaseMessage]]:
        require_at_least(0, limit=limit)
        branch = yield from self._branch(config)
        return (
            yield from branch.page(limit, before.id if isinstance(before, BaseMessage) else before)
        )

    def search(self, config: RunnableConfig, query: str, limit: int) -> Steps[list[Hit]]:
        require_at_least(0, limit=limit)
        return (
            yield from search((yield from self._branch(config)), query, limit, self.text_indexes)
        )

    def compactions(self, config: RunnableConfig) -> Steps[list[Compaction]]:
        position, key = yield from self._position(config)
        branch = yield from self._open(position, key)
        return (
            yield from branch.compactions(self.archive.shown_notes(position.windows[key].notes))
        )

    def prompt(self, config: RunnableConfig) -> Steps[list[BaseMessage]]:
        position, key = yield from self._position(config)
        window = yield from self.archive.window(position, key)
        return applied(window.messages, position.view(key))

    def live(
        self, saved: RunnableConfig, *, wait: bool, key: str, values: dict[str, Any]
    ) -> Steps[Branch]:
        """The transcript in mid-run: that of the checkpoint `saved`, then the state `values`."""
        deadline = time.monotonic() + _SAVE_TIMEOUT
        wanted = saved["configurable"].get("checkpoint_id", "")
        while True:  # Checkpoints are saved in the background.
            found = yield call(self.archive.saver, "get_tuple", saved)
            if not wait or (found and found.checkpoint["id"] >= wanted):
                break
            if failure := self.failures.get(thread_of(saved)):
                raise failure
            if time.monotonic() > deadline:
                raise TranscriptError(f"Checkpoint {wanted} was not saved in {_SAVE_TIMEOUT} s.")
            yield Call(partial(time.sleep, _POLL), partial(asyncio.sleep, _POLL))
        position = (
            (yield from self.archive.locate(found, write=False)) if found else Position(saved)
        )
        now = Position(saved, values=values, step=position.step)
        return (
            yield from self._open(
                (yield from self.archive.advance(position, now, write=False)), key
            )
        )

    def _get(self, config: RunnableConfig) -> Steps[CheckpointTuple | None]:
        found: CheckpointTuple | None = yield call(self.archive.saver, "get_tuple", config)
        if not namespace_of(config):
            yield from rewrite.guard(self.archive.saver, thread_of(config), found)
        return found

    def _position(self, config: RunnableConfig) -> Steps[tuple[Position, str]]:
        thread_id, wanted = thread_of(config), config["configurable"].get("checkpoint_id")
        config = address(thread_id, namespace_of(config), wanted)
        found = yield from self._get(config)
        if found is None and wanted:
            raise ValueError(f"Thread {thread_of(config)!r} has no checkpoint {wanted!r}.")
        position = (
            (yield from self.archive.locate(found, write=False)) if found else Position(config)
        )
        key = self.archive.messages_key
        return position, key if key in position.written else next(iter(position.memos), key)

    def _branch(self, config: RunnableConfig) -> Steps[Branch]:
        position, key = yield from self._position(config)
        branch = yield from self._open(position, key)
        if position.pointer.gap:
            warnings.warn(GAP % thread_of(config), ContextWarning, stacklevel=2)
        return branch

    def _open(self, position: Position, key: str) -> Steps[Branch]:
        window = yield from self.archive.window(position, key)
        originals = self.archive.shown(window.originals.values())
        return (yield from Branch.open(self.archive.chain(position, key), originals))

    def _say_once(self, text: str) -> None:
        if text not in self.said:
            self.said.add(text)
            logger.warning(text)


def undressed(found: CheckpointTuple) -> CheckpointTuple:
    """Without our metadata, which LangGraph would otherwise copy to where it is wrong."""
    ours = (KEY, rewrite.REWRITTEN)
    metadata: Any = {key: value for key, value in found.metadata.items() if key not in ours}
    return found._replace(metadata=metadata)


def _name(config: RunnableConfig) -> tuple[str, str, str | None]:
    return thread_of(config), namespace_of(config), config["configurable"].get("checkpoint_id")
