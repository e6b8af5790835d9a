"""Copies a thread, and rewrites one through a staged copy so that a crash loses nothing.

Savers can delete only whole threads. So the new thread is staged, a record commits it, the old one
is deleted, and the staged one is copied back. Until that ends, the thread refuses to open.
"""

import uuid
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby
from typing import Any, NamedTuple

from langgraph.checkpoint.base import WRITES_IDX_MAP, CheckpointTuple
from langgraph.checkpoint.serde.types import _TranscriptRef

from langgraph_ctx.errors import TranscriptError
from langgraph_ctx.history.marks import KEY
from langgraph_ctx.steps import Steps, call
from langgraph_ctx.transcript.archive import Archive
from langgraph_ctx.transcript.position import Pointer
from langgraph_ctx.transcript.records import (
    PREFIX,
    Records,
    Saver,
    address,
    is_record,
    listed,
    namespace_of,
    parent_of,
)
from langgraph_ctx.transcript.strictness import exactly

STAGING = ":langgraph_ctx:staging"
REWRITTEN = KEY + "_rewritten"
_COMMIT = "0" * 16
BUSY = "Another forget, prune or expire is rewriting thread %r. Try again when it has ended."

Change = Callable[[CheckpointTuple], CheckpointTuple]


class Row(NamedTuple):
    ts: str
    id: str
    ns: str
    is_record: bool
    parent: str | None
    root: str | None
    """The checkpoint of the outermost graph from which this subgraph was called."""
    writes: int
    epoch: object

    @classmethod
    def of(cls, found: CheckpointTuple) -> "Row":
        return cls(
            found.checkpoint["ts"],
            found.checkpoint["id"],
            namespace_of(found.config),
            is_record(found),
            parent_of(found),
            (found.metadata.get("parents") or {}).get(""),
            len(found.pending_writes or ()),
            found.metadata.get(REWRITTEN),
        )


def catalog(saver: Saver, thread_id: str) -> Steps[list[Row]]:
    """Records first, then checkpoints from old to new."""
    rows = yield from listed(saver, thread_id, Row.of)
    return sorted(rows, key=lambda row: (not row.is_record, row.id))


def fetch(archive: Archive, thread_id: str, row: Row) -> Steps[CheckpointTuple]:
    found: CheckpointTuple | None
    found = yield exactly(call(archive.saver, "get_tuple", address(thread_id, row.ns, row.id)))
    if found is None:
        raise TranscriptError(f"Checkpoint {row.id} of thread {thread_id!r} was deleted meanwhile.")
    values = dict(found.checkpoint["channel_values"])
    for key, value in values.items():
        if isinstance(value, _TranscriptRef):  # Its rows go with the thread, so a list takes over.
            values[key] = yield from archive.plain(found.config, value)
    return with_values(found, values)


def with_values(found: CheckpointTuple, values: dict[str, Any]) -> CheckpointTuple:
    return found._replace(checkpoint={**found.checkpoint, "channel_values": values})


def with_metadata(found: CheckpointTuple, entries: dict[str, Any]) -> CheckpointTuple:
    metadata: Any = {**found.metadata, **entries}
    return found._replace(metadata=metadata)


def copy(
    archive: Archive, source: str, target: str, rows: Iterable[Row], change: Change | None = None
) -> Steps[None]:
    for row in rows:
        found = yield from fetch(archive, source, row)
        if change:
            found = change(found)
        checkpoint, where = found.checkpoint, address(target, row.ns, row.parent)
        versions = checkpoint["channel_versions"]
        yield call(archive.saver, "put", where, checkpoint, found.metadata, versions)
        tasks = groupby(found.pending_writes or (), lambda write: write[0])
        by_task: dict[str, list[tuple[str, Any]]] = {}
        for task_id, run in tasks:
            by_task.setdefault(task_id, []).extend((channel, value) for _, channel, value in run)
        for order, (task_id, writes) in enumerate(by_task.items()):
            # Reading does not give a task's path. This one keeps the order, which is its purpose.
            for special in (False, True):
                if part := [w for w in writes if (w[0] in WRITES_IDX_MAP) == special]:
                    config = address(target, row.ns, row.id)
                    yield call(archive.saver, "put_writes", config, part, task_id, f"{order:06d}")


def rewrite(
    archive: Archive, thread_id: str, seen: list[Row], kept: list[Row], change: Change
) -> Steps[None]:
    """Replaces the thread, whose catalog was `seen`, by its `kept` rows, each one changed."""
    saver, staging, epoch = archive.saver, thread_id + STAGING, uuid.uuid4().hex[:16]

    def staged(found: CheckpointTuple) -> CheckpointTuple:
        found = change(found)
        if is_record(found):
            return found
        pointer = Pointer.of(found)
        entries = {KEY: replace(pointer, epoch=epoch).dump()} if pointer else {}
        return with_metadata(found, {**entries, REWRITTEN: epoch})

    try:
        yield call(saver, "delete_thread", staging)
    except NotImplementedError as error:
        raise NotImplementedError(
            f"{type(saver).__name__} cannot delete a thread, so it cannot rewrite one. "
            "Nothing changed."
        ) from error
    yield from copy(archive, thread_id, staging, kept, staged)
    rows = yield from catalog(saver, staging)
    if [r.id for r in rows if r.is_record or r.epoch == epoch] != [row.id for row in kept]:
        raise TranscriptError(BUSY % thread_id)
    head = [row for row in seen if not row.ns][-1:]
    if (yield from catalog(saver, thread_id)) == seen:
        anchor = (head or seen)[-1]
        commit = {"epoch": epoch, "anchor": [anchor.ns, anchor.id]}
        yield from Records(saver, staging).write(_COMMIT, commit, datetime.now(UTC).isoformat())
        # Once more, and last: no saver can check and delete in one step.
        latest = yield call(saver, "get_tuple", address(thread_id))
        if head == ([Row.of(latest)] if latest else []):
            yield call(saver, "delete_thread", thread_id)
            yield from _restore(archive, thread_id, rows)
            return
    yield call(saver, "delete_thread", staging)
    raise TranscriptError(f"Thread {thread_id!r} has an active run, and is unchanged. Try again.")


def finish(archive: Archive, thread_id: str) -> Steps[None]:
    """Completes a rewrite that was cut off after it had deleted the thread, or else discards it."""
    saver, staging = archive.saver, thread_id + STAGING
    if not (rows := (yield from catalog(saver, staging))):
        return
    if commit := (yield from Records(saver, staging).find(_COMMIT)):
        anchor = yield call(saver, "get_tuple", address(thread_id, *commit["anchor"]))
        if anchor is None or anchor.metadata.get(REWRITTEN) == commit["epoch"]:
            if not (yield from catalog(saver, thread_id)):  # The deletion may be half done.
                yield call(saver, "delete_thread", thread_id)
            yield from _restore(archive, thread_id, [r for r in rows if r.ns != PREFIX + _COMMIT])
            return
    yield call(saver, "delete_thread", staging)


def guard(saver: Saver, thread_id: str, found: CheckpointTuple | None) -> Steps[None]:
    """A thread that is half copied back is empty, or ends on a rewritten checkpoint."""
    if found is None or REWRITTEN in found.metadata:
        commit = yield from Records(saver, thread_id + STAGING).find(_COMMIT)
        if commit:
            raise TranscriptError(
                f"Thread {thread_id!r} is being rewritten by forget, prune or expire. If that call "
                "was cut off, run it again: it finishes the work, and nothing is lost."
            )


def _restore(archive: Archive, thread_id: str, rows: list[Row]) -> Steps[None]:
    yield from copy(archive, thread_id + STAGING, thread_id, rows)
    yield call(archive.saver, "delete_thread", thread_id + STAGING)
