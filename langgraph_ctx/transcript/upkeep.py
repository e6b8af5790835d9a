"""Forgetting, pruning and expiry. Each first finishes any rewrite that was cut off."""

import logging
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.store.base import BaseStore

from langgraph_ctx.history.identity import id_of
from langgraph_ctx.history.marks import KEY, MADE, kind_of
from langgraph_ctx.sources.memory import forget_facts
from langgraph_ctx.steps import Steps, call
from langgraph_ctx.transcript.archive import Archive
from langgraph_ctx.transcript.eraser import Eraser
from langgraph_ctx.transcript.position import Pointer, Position
from langgraph_ctx.transcript.records import CHANNEL, Records, address, is_record
from langgraph_ctx.transcript.rewrite import (
    Change,
    Row,
    catalog,
    fetch,
    finish,
    rewrite,
    with_metadata,
    with_values,
)
from langgraph_ctx.transcript.traces import Traces, ids_in

logger = logging.getLogger("langgraph_ctx")


def forget(
    archive: Archive, store: BaseStore | None, thread_id: str, message_ids: Collection[str]
) -> Steps[None]:
    yield from finish(archive, thread_id)
    rows = yield from catalog(archive.saver, thread_id)
    traces, promoted = Traces(frozenset(message_ids)), False
    for row in sorted(rows, key=lambda row: (row.ts, not row.is_record)):
        found = yield from _checked(archive, thread_id, row)
        traces.study(found)
        memos = Position.at(found.config, found.checkpoint, found.metadata).memos
        promoted = promoted or any(memo.get("promoted") for memo in memos.values())
    if store is not None and message_ids:
        yield from forget_facts(store, thread_id, message_ids)
    elif promoted and message_ids:
        raise ValueError(
            f"Thread {thread_id!r} may have facts in long-term memory, which forget must reach. "
            "Pass the graph's store as TranscriptSaver(inner, store=store). Nothing was erased."
        )
    if unknown := sorted(set(message_ids) - traces.met):
        logger.warning("Thread %r has no messages with the ids %s to forget.", thread_id, unknown)
    if not traces.met:
        return
    eraser = Eraser(traces, (yield from _order(archive, thread_id)))
    yield from rewrite(archive, thread_id, rows, rows, eraser)


def prune(archive: Archive, thread_id: str) -> Steps[None]:
    yield from finish(archive, thread_id)
    latest = yield call(archive.saver, "get_tuple", address(thread_id))
    if latest and Pointer.of(latest):
        try:
            yield call(archive.saver, "prune", [thread_id], strategy="keep_latest")
            return
        except NotImplementedError:
            pass
    rows = yield from catalog(archive.saver, thread_id)
    needed, adopt, rows = yield from _needed(archive, thread_id, rows, _live(rows))
    kept = [row for row in rows if row.is_record or row in needed]
    if len(kept) < len(rows):
        yield from rewrite(archive, thread_id, rows, kept, adopt)


def expire(archive: Archive, thread_id: str, older_than: timedelta) -> Steps[None]:
    yield from finish(archive, thread_id)
    cutoff = datetime.now(UTC) - older_than

    def is_old(row: Row) -> bool:
        return datetime.fromisoformat(row.ts) < cutoff

    rows = yield from catalog(archive.saver, thread_id)
    if not any(map(is_old, rows)):
        return
    live = _live(rows)
    recent = {row for row in rows if not row.is_record and not is_old(row)}
    needed, adopt, rows = yield from _needed(archive, thread_id, rows, live | recent)
    # A checkpoint's writes come after it, so they are only as old as its newest child.
    settled = {row.parent for row in rows} - {row.parent for row in recent}
    expired: set[str] = set()
    audited = False
    for row in filter(is_old, rows):
        found = yield from _checked(archive, thread_id, row)
        values = found.checkpoint["channel_values"]
        expired |= ids_in([values, found.pending_writes if row.id in settled else ()])
        audited = audited or (row.is_record and bool(values[CHANNEL].get("summaries")))
    for row in live:
        found = yield from fetch(archive, thread_id, row)
        expired -= ids_in([found.checkpoint["channel_values"], found.pending_writes])
        for key in _replayed(found):
            position = Position.at(found.config, found.checkpoint, found.metadata)
            expired -= ids_in((yield from archive.window(position, key)).messages)
    kept = [row for row in rows if row.is_record or row in needed]
    if not expired and not audited and len(kept) == len(rows):
        return
    eraser = Eraser(Traces(frozenset(expired)), (yield from _order(archive, thread_id)))

    def change(found: CheckpointTuple) -> CheckpointTuple:
        if is_record(found) and datetime.fromisoformat(found.checkpoint["ts"]) < cutoff:
            record = found.checkpoint["channel_values"][CHANNEL]
            messages = [m for m in record["messages"] if kind_of(m) not in MADE]
            found = with_values(found, {CHANNEL: {**record, "messages": messages, "summaries": []}})
        return eraser(adopt(found))

    yield from rewrite(archive, thread_id, rows, kept, change)


def _live(rows: list[Row]) -> set[Row]:
    """The latest checkpoint of each namespace, but for calls of a subgraph that have ended."""
    latest = {row.ns: row for row in rows if not row.is_record}
    past = {row.id for row in rows if not row.ns and row != latest[""]}
    return {row for row in latest.values() if ":" not in row.ns or row.root not in past}


def _replayed(found: CheckpointTuple) -> set[str]:
    """The DeltaChannels that this checkpoint takes from the writes of its ancestors."""
    channels = set(found.metadata.get("counters_since_delta_snapshot") or ())
    checkpoint = found.checkpoint
    return (channels & checkpoint["channel_versions"].keys()) - checkpoint["channel_values"].keys()


def _needed(
    archive: Archive, thread_id: str, rows: list[Row], wanted: set[Row]
) -> Steps[tuple[set[Row], Change, list[Row]]]:
    """`wanted` with the ancestors that its DeltaChannels replay; a change that adopts those of them
    whose history is about to go; and the catalog with the segments of that adoption."""
    by_id = {(row.ns, row.id): row for row in rows}
    names = {row.id for row in wanted}
    needed: set[Row] = set(wanted)
    pointers: dict[str, dict[str, Any]] = {}
    for row in sorted(wanted):
        if row.parent in names:
            continue
        found = yield from fetch(archive, thread_id, row)
        if Pointer.of(found) is None:
            position = yield from archive.locate(found, write=True)
            pointers[row.id] = {KEY: position.pointer.dump()}
        replayed, ancestor = _replayed(found), row
        while replayed and (parent := by_id.get((row.ns, ancestor.parent or ""))):
            needed.add(ancestor := parent)
            found = yield from fetch(archive, thread_id, ancestor)
            replayed -= found.checkpoint["channel_values"].keys()
    if pointers:
        records = [row for row in (yield from catalog(archive.saver, thread_id)) if row.is_record]
        rows = records + [row for row in rows if not row.is_record]
    return (
        needed,
        lambda found: with_metadata(found, pointers.get(found.checkpoint["id"], {})),
        rows,
    )


def _checked(archive: Archive, thread_id: str, row: Row) -> Steps[CheckpointTuple]:
    """A damaged record must not get a new checksum."""
    found = yield from fetch(archive, thread_id, row)
    if row.is_record:
        Records(archive.saver, thread_id).opened(found)
    return found


def _order(archive: Archive, thread_id: str) -> Steps[dict[str, int]]:
    """The place of each message in the transcript of the latest checkpoint."""
    latest = yield call(archive.saver, "get_tuple", address(thread_id))
    names: list[str] = []
    if latest:
        position = yield from archive.locate(latest, write=False)
        for key in position.pointer.heads:
            chain = archive.chain(position, key)
            for entry in (yield from chain.index()).entries:
                names += map(id_of, (yield from chain.records.read(entry.name))["messages"])
            names += (yield from archive.window(position, key)).originals
    return {name: at for at, name in enumerate(dict.fromkeys(names))}
