"""Opens a SQLite file of checkpoints."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_ctx.cli.problems import Problem
from langgraph_ctx.transcript.rewrite import STAGING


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


def _columns(connection: sqlite3.Connection, table: str) -> list[str]:
    return [row[1] for row in connection.execute(f"PRAGMA table_info({table})")]


@contextmanager
def _connected(uri: str, name: str | None) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as connection:
            yield connection
    except sqlite3.Error as error:
        raise Problem(f"{name or 'the temporary database'}: {error}.") from error
