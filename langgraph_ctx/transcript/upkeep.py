"""Forgetting, pruning and expiry. Each first finishes any rewrite that was cut off."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.store.base import BaseStore

from langgraph_ctx.history.identity import id_of
from langgraph_ctx.history.marks import KEY
from langgraph_ctx.sources.memory import forget_facts
from langgraph_ctx.steps import Steps, call
from langgraph_ctx.transcript.archive import Archive
from langgraph_ctx.transcript.eraser import Eraser, ids_in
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


def forget(
    archive: Archive, store: BaseStore | None, thread_id: str, message_ids: Collection[str]
) -> Steps[None]:
    yield from finish(archive, thread_id)
    rows = yield from catalog(archive.saver, thread_id)
    eraser, promoted = Eraser(message_ids), False
    for row in sorted(rows, key=lambda row: (row.ts, not row.is_record)):
        found = yield from _checked(archive, thread_id, row)
        eraser.study(found)
        memos = Position.at(found.config, found.checkpoint, found.metadata).memos
        promoted = promoted or any(memo.get("promoted") for memo in memos.values())
    if not eraser.met:
        return
    if store is not None:
        yield from forget_facts(store, thread_id, message_ids)
    elif promoted:
        raise ValueError(
            f"Thread {thread_id!r} has facts in long-term memory, and forget must reach them. "
            "Pass the graph's store as TranscriptSaver(inner, store=store). Nothing was erased."
        )
    eraser.order = yield from _archived_order(archive, thread_id)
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
    needed, adopt, rows = yield from _needed(archive, thread_id, rows, _latest(rows))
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
    live = {row for row in _latest(rows) if not row.ns or ":" not in row.ns}  # Not a past task's.
    recent = {row for row in rows if not row.is_record and not is_old(row)}
    needed, adopt, rows = yield from _needed(archive, thread_id, rows, live | recent)
    expired: set[str] = set()
    for row in filter(is_old, rows):
        expired |= ids_in((yield from _checked(archive, thread_id, row)))
    for row in live:
        position = yield from archive.locate(
            (yield from fetch(archive, thread_id, row)), write=False
        )
        for key in {archive.messages_key, *position.memos}:
            expired -= set(map(id_of, (yield from archive.window(position, key)).messages))
    eraser = Eraser(expired)
    eraser.order = yield from _archived_order(archive, thread_id)

    def change(found: CheckpointTuple) -> CheckpointTuple:
        if is_record(found) and datetime.fromisoformat(found.checkpoint["ts"]) < cutoff:
            record = found.checkpoint["channel_values"][CHANNEL]
            messages = [m for m in record["messages"] if not m.id.startswith("langgraph_ctx-")]
            found = with_values(found, {CHANNEL: {**record, "messages": messages, "summaries": []}})
        return eraser(adopt(found))

    kept = [row for row in rows if row.is_record or row in needed]
    yield from rewrite(archive, thread_id, rows, kept, change)


def _latest(rows: list[Row]) -> set[Row]:
    return set({row.ns: row for row in rows if not row.is_record}.values())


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
        found: CheckpointTuple | None = yield from fetch(archive, thread_id, row)
        assert found is not None
        if found.parent_config and found.parent_config["configurable"]["checkpoint_id"] in names:
            continue
        if Pointer.of(found) is None:
            position = yield from archive.locate(found, write=True)
            if position.pointer != Pointer():
                pointers[row.id] = {KEY: position.pointer.dump()}
        replayed = set(found.metadata.get("counters_since_delta_snapshot") or ())
        replayed &= found.checkpoint["channel_versions"].keys()
        while found and (replayed := replayed - found.checkpoint["channel_values"].keys()):
            if found := (yield from archive.parent(found)):
                needed.add(by_id[row.ns, found.checkpoint["id"]])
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


def _archived_order(archive: Archive, thread_id: str) -> Steps[list[str]]:
    latest = yield call(archive.saver, "get_tuple", address(thread_id))
    pointer = Pointer.of(latest) if latest else None
    order: list[str] = []
    for key in pointer.heads if pointer else ():
        chain = archive.chain(Position(latest.config, pointer or Pointer()), key)
        for entry in (yield from chain.index()).entries:
            order += map(id_of, (yield from chain.records.read(entry.name))["messages"])
    return order
