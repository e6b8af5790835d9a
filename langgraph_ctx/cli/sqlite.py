"""Opens a SQLite file of checkpoints."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from langgraph.checkpoint.base.id import UUID
from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_ctx.cli.database import NO_CHECKPOINTS, Database, Thread, serializer
from langgraph_ctx.cli.problems import Problem
from langgraph_ctx.transcript.rewrite import STAGING

_THREADS = """
SELECT thread_id, count(*), max(checkpoint_id) FROM checkpoints
WHERE checkpoint_ns = '' GROUP BY thread_id"""
_UUID_EPOCH = datetime(1582, 10, 15, tzinfo=UTC)


@contextmanager
def reading(path: str) -> Iterator[Database]:
    if not os.path.isfile(path):
        raise Problem(f"{path}: there is no such file.")
    file = Path(path).resolve()
    with _connected(f"{file.as_uri()}?{_access(file)}", path) as connection:
        connection.execute("PRAGMA query_only = ON")
        connection.execute("BEGIN")  # One snapshot, should a graph be writing.
        if "checkpoint_ns" not in _columns(connection, "checkpoints"):
            raise Problem(f"{path}: {NO_CHECKPOINTS}")
        saver = SqliteSaver(connection, serde=serializer())
        # In place of `setup`, which changes the journal mode and migrates older tables.
        saver.is_setup = True
        saver._has_task_path = "task_path" in _columns(connection, "writes")
        yield Database(path, saver, lambda: _threads(connection))


@contextmanager
def writing(path: str | None) -> Iterator[SqliteSaver]:
    """With no path, SQLite makes a temporary file and removes it."""
    if path and "://" in path:
        raise Problem("--db takes the path of a SQLite file, not a URL.")
    with _connected(Path(path).absolute().as_uri() if path else "", path) as connection:
        has_tables = connection.execute("SELECT 1 FROM sqlite_master").fetchone()
        if has_tables and "checkpoint_ns" not in _columns(connection, "checkpoints"):
            raise Problem(f"{path}: it is a database of something else. Give --db a new file.")
        saver = SqliteSaver(connection)
        saver.setup()
        yield saver


def holds(saver: SqliteSaver, thread_id: str) -> bool:
    """Also while the thread is being rewritten, when only its staged copy may exist."""
    query = "SELECT 1 FROM checkpoints WHERE thread_id IN (?, ?)"
    return bool(saver.conn.execute(query, (thread_id, thread_id + STAGING)).fetchone())


def _access(file: Path) -> str:
    """A read-only connection creates the side files of WAL mode, and cannot remove them. One that
    may write removes them, but first folds a log that was already there into the database."""
    if any(os.path.exists(f"{file}{side}") for side in ("-wal", "-journal")):
        return "mode=ro"
    writable = os.access(file, os.W_OK) and os.access(file.parent, os.W_OK)
    return "mode=rw" if writable else "immutable=1"


def _threads(connection: sqlite3.Connection) -> Iterator[Thread]:
    for thread_id, checkpoints, latest in connection.execute(_THREADS):
        yield Thread(thread_id, checkpoints, _time_in(latest))


def _time_in(checkpoint_id: str) -> datetime | None:
    """LangGraph's ids hold their time, which spares decoding, or decrypting, the checkpoint."""
    try:
        parsed = UUID(checkpoint_id)
    except ValueError:
        return None
    return _UUID_EPOCH + timedelta(microseconds=parsed.time // 10) if parsed.version == 6 else None


def _columns(connection: sqlite3.Connection, table: str) -> list[str]:
    return [row[1] for row in connection.execute(f"PRAGMA table_info({table})")]


@contextmanager
def _connected(uri: str, name: str | None) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as connection:
            yield connection
    except sqlite3.Error as error:
        raise Problem(f"{name or 'the temporary database'}: {error}.") from error
