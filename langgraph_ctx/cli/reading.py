"""The `threads`, `show` and `export` commands. None of them writes to the database."""

import io
import sys
from argparse import Namespace
from contextlib import AbstractContextManager
from datetime import UTC

from langchain_core.messages import BaseMessage

from langgraph_ctx.cli import formats, postgres, sqlite
from langgraph_ctx.cli.database import Database
from langgraph_ctx.cli.problems import Problem, first_line
from langgraph_ctx.cli.text import json_line, table
from langgraph_ctx.errors import TranscriptError
from langgraph_ctx.transcript.records import address
from langgraph_ctx.transcript.rewrite import STAGING
from langgraph_ctx.transcript.saver import TranscriptSaver


def threads(options: Namespace) -> None:
    with _opened(options.database) as database:
        found = [each for each in database.threads() if not each.thread_id.endswith(STAGING)]
    found.sort(key=lambda each: -each.updated.timestamp() if each.updated else 0)
    rows = [("updated (UTC)", "checkpoints", "thread")]
    for thread in found:
        at = thread.updated.astimezone(UTC) if thread.updated else None
        if options.json:
            print(json_line({**thread._asdict(), "updated": at and at.isoformat()}))
        rows.append((f"{at:%F %T}" if at else "", f"{thread.checkpoints:,}", thread.thread_id))
    if not options.json:
        print("\n".join(table(rows, "<><")) if found else "No threads.")


def show(options: Namespace) -> None:
    for line in formats.plain(_messages(options)):
        print(line)


def export(options: Namespace) -> None:
    messages = _messages(options)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    markdown = options.format == "markdown"
    for line in formats.markdown(options.thread, messages) if markdown else formats.jsonl(messages):
        print(line)


def _opened(where: str) -> AbstractContextManager[Database]:
    if where.startswith("sqlite:"):
        raise Problem("Give a SQLite database as the path of its file, not as a URL.")
    return postgres.reading(where) if "://" in where else sqlite.reading(where)


def _messages(options: Namespace) -> list[BaseMessage]:
    thread, key, limit = options.thread, options.messages_key, options.limit
    config = address(thread, "", options.checkpoint)
    with _opened(options.database) as database:
        saver = TranscriptSaver(database.saver, messages_key=key)
        place = f"{database.name}, thread {thread!r}"
        try:
            if (found := saver.get_tuple(config)) is None and not options.checkpoint:
                raise Problem(f"{place}: there is none. `langgraph-ctx threads` lists them.")
            if found is None or options.checkpoint not in (None, found.checkpoint["id"]):
                raise Problem(f"{place}: there is no checkpoint {options.checkpoint!r}.")
            if options.prompt:
                messages = saver.prompt(found.config)[-(limit or 0) :]
            else:
                messages = saver.transcript(found.config, limit=limit)
        except TranscriptError as error:
            raise Problem(f"{database.name}: {error}") from error
        except (ValueError, TypeError, LookupError, NotImplementedError) as error:  # The decoder's.
            raise Problem(
                f"{place}: a checkpoint cannot be decoded ({first_line(error)}). If the thread is "
                "encrypted, set LANGGRAPH_AES_KEY to its key."
            ) from error
    if not messages:
        raise Problem(f"{place}: it has no messages under {key!r}. See --messages-key.")
    return messages
