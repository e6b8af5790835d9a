"""Throwaway databases, one for each thread, so that its stored bytes can be read off."""

import sqlite3
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver


@dataclass(frozen=True)
class SqliteStore:
    path: Path

    def open(self) -> AbstractContextManager[SqliteSaver]:
        return SqliteSaver.from_conn_string(str(self.path))

    def size(self) -> int:
        with closing(sqlite3.connect(self.path)) as connection:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return connection.execute(query).fetchone()[0]


@dataclass(frozen=True)
class PostgresStore:
    url: str
    schema: str

    @contextmanager
    def open(self) -> Iterator[PostgresSaver]:
        with PostgresSaver.from_conn_string(self.url) as saver:
            saver.conn.execute(f"SET search_path TO {self.schema}")
            saver.setup()
            yield saver

    def size(self) -> int:
        query = """SELECT sum(pg_total_relation_size(oid)) FROM pg_class
                   WHERE relkind = 'r' AND relnamespace = %s::regnamespace"""
        with psycopg.connect(self.url) as connection:
            return int(connection.execute(query, [self.schema]).fetchone()[0])


Store = SqliteStore | PostgresStore


@contextmanager
def sqlite_store() -> Iterator[SqliteStore]:
    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
        yield SqliteStore(Path(folder) / "thread.db")


@contextmanager
def postgres_store(url: str) -> Iterator[PostgresStore]:
    """A new schema, so that nothing else in the database is touched."""
    schema = f"benchmark_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        try:
            yield PostgresStore(url, schema)
        finally:
            connection.execute(f"DROP SCHEMA {schema} CASCADE")
