"""A strict serializer reads a class that it was not told of as plain data, and logs that.

Such a value must not be written back, or the state would change its types for good.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langgraph.checkpoint.serde.event_hooks import SerdeEvent, register_serde_event_listener

from langgraph_ctx.errors import TranscriptError
from langgraph_ctx.steps import Call

_blocked: ContextVar[list[str]] = ContextVar("blocked")


def exactly(read: Call) -> Call:
    """The read, or an error if it did not give back what was stored."""

    def blocking() -> Any:
        with _watching():
            return read.blocking()

    async def awaitable() -> Any:
        with _watching():
            return await read.awaitable()

    return Call(blocking, awaitable)


@contextmanager
def _watching() -> Iterator[None]:
    classes: list[str] = []

    def listen(event: SerdeEvent) -> None:
        if event["kind"] == "msgpack_blocked" and _blocked.get(None) is classes:
            classes.append(f"{event['module']}.{event['name']}")

    token, stop = _blocked.set(classes), register_serde_event_listener(listen)
    try:
        yield
    finally:
        stop()
        _blocked.reset(token)
    if classes:
        raise TranscriptError(
            f"The serializer may not load {classes[0]}, so a copy would turn it into plain data. "
            "Call this method on graph.checkpointer, which knows the classes of the state, or add "
            "the class to allowed_msgpack_modules."
        )
