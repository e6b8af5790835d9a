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
)

STAGING = ":langgraph_ctx:staging"
REWRITTEN = KEY + "_rewritten"
_COMMIT = "0" * 16

Change = Callable[[CheckpointTuple], CheckpointTuple]


class Row(NamedTuple):
    ts: str
    id: str
    ns: str
    is_record: bool


def catalog(saver: Saver, thread_id: str) -> Steps[list[Row]]:
    """Records first, then checkpoints from old to new."""

    def row(found: CheckpointTuple) -> Row:
        checkpoint = found.checkpoint
        return Row(checkpoint["ts"], checkpoint["id"], namespace_of(found.config), is_record(found))

    rows: list[Row] = yield listed(saver, thread_id, row)
    return sorted(rows, key=lambda row: (not row.is_record, row.id))


def fetch(archive: Archive, thread_id: str, row: Row) -> Steps[CheckpointTuple]:
    found: CheckpointTuple | None
    found = yield call(archive.saver, "get_tuple", address(thread_id, row.ns, row.id))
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
        parent = (
            found.parent_config["configurable"]["checkpoint_id"] if found.parent_config else None
        )
        checkpoint, where = found.checkpoint, address(target, row.ns, parent)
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
    archive: Archive, thread_id: str, seen: list[Row], kept: Iterable[Row], change: Change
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

    yield from copy(archive, thread_id, staging, kept, staged)
    latest = yield call(saver, "get_tuple", address(thread_id))
    if latest and latest.checkpoint["id"] not in {row.id for row in seen}:
        yield call(saver, "delete_thread", staging)
        raise TranscriptError(
            f"Thread {thread_id!r} has an active run. Nothing changed: try again."
        )
    yield from Records(saver, staging).write(
        _COMMIT, {"epoch": epoch}, datetime.now(UTC).isoformat()
    )
    yield from _swap(archive, thread_id)


def finish(archive: Archive, thread_id: str) -> Steps[None]:
    """Completes a rewrite that was cut off after it had deleted the thread, or else discards it."""
    saver, staging = archive.saver, thread_id + STAGING
    commit = yield from Records(saver, staging).find(_COMMIT)
    latest = yield call(saver, "get_tuple", address(thread_id))
    if commit and (latest is None or latest.metadata.get(REWRITTEN) == commit["epoch"]):
        yield from _swap(archive, thread_id)
    else:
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


def _swap(archive: Archive, thread_id: str) -> Steps[None]:
    staging = thread_id + STAGING
    rows = [
        row for row in (yield from catalog(archive.saver, staging)) if row.ns != PREFIX + _COMMIT
    ]
    yield call(archive.saver, "delete_thread", thread_id)
    yield from copy(archive, staging, thread_id, rows)
    yield call(archive.saver, "delete_thread", staging)
