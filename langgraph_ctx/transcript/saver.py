"""The checkpointer that users wrap around their own."""

import builtins
import copy
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, Self

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)
from langgraph.store.base import BaseStore

from langgraph_ctx.steps import Steps, arun, run
from langgraph_ctx.transcript import upkeep
from langgraph_ctx.transcript.archive import Archive
from langgraph_ctx.transcript.audit import Compaction
from langgraph_ctx.transcript.forwarding import ForwardingSaver, ForwardsRunDeletion
from langgraph_ctx.transcript.keeper import Keeper
from langgraph_ctx.transcript.listing import Listing
from langgraph_ctx.transcript.records import thread_of
from langgraph_ctx.transcript.search import Hit

Messages = list[BaseMessage]
Writes = Sequence[tuple[str, Any]]


class TranscriptSaver(ForwardingSaver):
    """Wraps a checkpointer, and keeps in it every message that leaves the state.

    Args:
        inner: Any checkpointer, sync or async.
        messages_key: The state key whose transcript is kept and read. The key of a `ContextNode`
            is kept without being named.
        store: The graph's store, so that `forget` reaches long-term memory.
        redact: Filters the text of the transcript, which is otherwise exact.
    """

    def __new__(cls, inner: object = None, **_: Any) -> Self:
        deletes_runs = any(
            getattr(type(inner), name, None) not in (None, getattr(BaseCheckpointSaver, name))
            for name in ("delete_for_runs", "adelete_for_runs")
        )
        chosen: Any = _RunDeletingSaver if deletes_runs and cls is TranscriptSaver else cls
        saver: Self = super().__new__(chosen)
        return saver

    def __init__(
        self,
        inner: BaseCheckpointSaver[Any],
        *,
        messages_key: str = "messages",
        store: BaseStore | None = None,
        redact: Callable[[str], str] | None = None,
    ) -> None:
        if not isinstance(inner, BaseCheckpointSaver):
            raise TypeError(
                f"TranscriptSaver wraps a checkpointer, not {type(inner).__name__}. "
                "Note that from_conn_string must be entered: `with ... as inner`."
            )
        self.inner = inner.inner if isinstance(inner, TranscriptSaver) else inner
        self._store = store
        self._keeper = Keeper(Archive(self.inner, messages_key, redact))

    def transcript(
        self,
        config: RunnableConfig,
        *,
        limit: int | None = None,
        before: str | BaseMessage | None = None,
    ) -> Messages:
        """The original messages of a branch, oldest first.

        `limit` keeps the last so many, and `before`, a message or its id, ends the page there.
        """
        return run(self._keeper.transcript(config, limit, before))

    async def atranscript(
        self,
        config: RunnableConfig,
        *,
        limit: int | None = None,
        before: str | BaseMessage | None = None,
    ) -> Messages:
        return await arun(self._keeper.transcript(config, limit, before))

    def search(self, config: RunnableConfig, query: str, *, limit: int = 10) -> builtins.list[Hit]:
        """The messages of a branch that best match `query`, which is plain text."""
        return run(self._keeper.search(config, query, limit))

    async def asearch(
        self, config: RunnableConfig, query: str, *, limit: int = 10
    ) -> builtins.list[Hit]:
        return await arun(self._keeper.search(config, query, limit))

    def compactions(self, config: RunnableConfig) -> builtins.list[Compaction]:
        """Each compaction of a branch, with its summary and the messages that left."""
        return run(self._keeper.compactions(config))

    async def acompactions(self, config: RunnableConfig) -> builtins.list[Compaction]:
        return await arun(self._keeper.compactions(config))

    def prompt(self, config: RunnableConfig) -> Messages:
        """The compacted messages as they stood at a checkpoint."""
        return run(self._keeper.prompt(config))

    async def aprompt(self, config: RunnableConfig) -> Messages:
        return await arun(self._keeper.prompt(config))

    def forget(self, config: RunnableConfig, message_ids: Iterable[str]) -> None:
        """Erases messages, and what was made from them, from every checkpoint of the thread."""
        run(self._forget(config, message_ids))

    async def aforget(self, config: RunnableConfig, message_ids: Iterable[str]) -> None:
        await arun(self._forget(config, message_ids))

    def expire(self, config: RunnableConfig, *, older_than: timedelta) -> None:
        """Deletes older checkpoints and messages, but for those that are still in the state."""
        run(self._expire(config, older_than))

    async def aexpire(self, config: RunnableConfig, *, older_than: timedelta) -> None:
        await arun(self._expire(config, older_than))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Deletes old checkpoints and keeps the transcript. `strategy="delete"` deletes all."""
        run(self._keeper.prune(thread_ids, strategy))

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await arun(self._keeper.prune(thread_ids, strategy))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        run(self._keeper.copy(str(source_thread_id), str(target_thread_id)))

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await arun(self._keeper.copy(str(source_thread_id), str(target_thread_id)))

    def delete_thread(self, thread_id: str) -> None:
        run(self._keeper.delete(thread_id))

    async def adelete_thread(self, thread_id: str) -> None:
        await arun(self._keeper.delete(thread_id), heavy=False)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return run(self._keeper.load(config))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await arun(self._keeper.load(config), heavy=False)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        with self._keeper.saving(config):
            return run(self._keeper.store(config, checkpoint, metadata, new_versions))

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        steps = self._keeper.store(config, checkpoint, metadata, new_versions)
        with self._keeper.saving(config):
            return await arun(steps, heavy=False)

    def put_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        with self._keeper.saving(config):
            self.inner.put_writes(config, writes, task_id, task_path)

    async def aput_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        with self._keeper.saving(config):
            await self.inner.aput_writes(config, writes, task_id, task_path)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        listing = Listing(limit)
        for size in listing.sizes():
            for found in self.inner.list(config, filter=filter, before=before, limit=size):
                yield from listing.visible(found)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        listing = Listing(limit)
        for size in listing.sizes():
            async for found in self.inner.alist(config, filter=filter, before=before, limit=size):
                for visible in listing.visible(found):
                    yield visible

    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> Self:
        clone = copy.copy(self)
        clone.inner = self.inner.with_allowlist(extra_allowlist)
        clone._keeper = replace(
            self._keeper, archive=replace(self._keeper.archive, saver=clone.inner)
        )
        return clone

    def _forget(self, config: RunnableConfig, message_ids: Iterable[str]) -> Steps[None]:
        names = builtins.list(message_ids)
        if isinstance(message_ids, str) or not all(isinstance(name, str) for name in names):
            raise TypeError("message_ids is a list of ids: write [message.id, ...].")
        keeper, name = self._keeper, thread_of(config)
        return keeper.erasing(name, upkeep.forget(keeper.archive, self._store, name, names))

    def _expire(self, config: RunnableConfig, older_than: timedelta) -> Steps[None]:
        if not isinstance(older_than, timedelta) or older_than < timedelta():
            raise ValueError(
                f"older_than is an age, such as timedelta(days=90), not {older_than!r}."
            )
        keeper, name = self._keeper, thread_of(config)
        return keeper.erasing(name, upkeep.expire(keeper.archive, name, older_than))


class _RunDeletingSaver(TranscriptSaver, ForwardsRunDeletion):
    pass


def keeper_of(saver: object) -> Keeper | None:
    """For the node and the recall tool, which are handed whatever saver the graph has."""
    return saver._keeper if isinstance(saver, TranscriptSaver) else None
