"""Finds the conversations in a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_ctx.cli.documents import documents, require_storable
from langgraph_ctx.cli.messages import is_message, message_from
from langgraph_ctx.cli.problems import Problem, first_line
from langgraph_ctx.history.identity import identified
from langgraph_ctx.tokens.tools import is_function, tool_schemas

DEFAULT_MODEL = "gpt-4.1"


@dataclass(frozen=True)
class Recording:
    name: str
    place: str
    """Where it is in the file, for errors."""
    messages: list[BaseMessage]
    tools: list[dict[str, Any]]
    model: str


def read(path: str) -> list[Recording]:
    """The whole file is checked before any of it is replayed."""
    source = "standard input" if path == "-" else path
    stem = "stdin" if path == "-" else PurePath(path).name.partition(".")[0] or "replay"
    recordings: list[Recording] = []
    loose: list[BaseMessage] = []
    for line, value in documents(path, source):
        place = f"{source}, line {line}"
        if is_message(value):
            with _at(place):
                loose.append(message_from(value))
        else:
            for where, each in _conversations(value, place):
                recordings.append(recording_from(each, f"{stem}-{len(recordings) + 1}", where))
        if loose and recordings:
            raise Problem(f"{place}: the file mixes single messages with whole conversations.")
    if loose:
        return [Recording(f"{stem}-1", source, identified(loose), [], DEFAULT_MODEL)]
    if not recordings:
        raise Problem(f"{source}: it is empty.")
    return recordings


def recording_from(value: object, name: str, place: str) -> Recording:
    fields = value if isinstance(value, dict) else {"messages": value}
    listed = fields.get("messages")
    if isinstance(sessions := fields.get("haystack_sessions"), list):  # LongMemEval's layout.
        listed = [m for each in sessions for m in (each if isinstance(each, list) else [each])]
    if not isinstance(listed, list):
        raise Problem(f'{place}: expected a list of messages, or an object with one as "messages".')
    if not listed:
        raise Problem(f"{place}: the conversation has no messages.")
    messages = []
    for number, each in enumerate(listed, 1):
        with _at(f"{place}, message {number}"):
            messages.append(message_from(each))
    if system := fields.get("system"):
        with _at(f'{place}, "system"'):
            messages.insert(0, message_from({"role": "system", "content": system}))
    with _at(f'{place}, "tools"'):
        tools = _tools(fields.get("tools") or [])
    model = _label(fields.get("model")) or DEFAULT_MODEL
    return Recording(_label(fields.get("id")) or name, place, identified(messages), tools, model)


def _conversations(value: object, place: str) -> list[tuple[str, object]]:
    first = value[0] if isinstance(value, list) and value else None
    if isinstance(value, list) and (
        any(map(is_message, first[:1]))
        if isinstance(first, list)
        else isinstance(first, dict) and first.keys() & {"messages", "haystack_sessions"}
    ):
        return [(f"{place}, conversation {n}", each) for n, each in enumerate(value, 1)]
    return [(place, value)]


def _tools(value: object) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(tool, dict) for tool in value):
        raise ValueError("expected a list of tool schemas")
    require_storable(value)
    try:
        schemas = tool_schemas(value)
    except (TypeError, KeyError, AttributeError) as error:
        raise ValueError('a schema\'s "function" must be an object with a "name"') from error
    for function in (schema["function"] for schema in schemas if is_function(schema)):
        shape = function.get("parameters") or {}
        if not isinstance(shape, dict) or not isinstance(shape.get("properties") or {}, dict):
            raise ValueError(f"the parameters of {function.get('name')!r} are not a JSON Schema")
    return schemas


def _label(value: object) -> str:
    return str(value).strip() if isinstance(value, str | int) else ""


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise Problem(f"{place}: {first_line(error).rstrip('.')}.") from error
