"""Logic written once for sync and async: a generator yields each call that it needs made."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Call:
    """One piece of I/O, in both of its forms."""

    blocking: Callable[[], Any]
    awaitable: Callable[[], Awaitable[Any]]


Steps: TypeAlias = Generator[Call, Any, T]


def call(target: object, method: str, /, *args: Any, **kwargs: Any) -> Call:
    """`target.method(...)`, or by LangChain's convention `await target.amethod(...)`."""
    return Call(
        partial(getattr(target, method), *args, **kwargs),
        partial(getattr(target, "a" + method), *args, **kwargs),
    )


def run(steps: Steps[T]) -> T:
    with closing(steps):
        done, value = _advance(steps.send, None)
        while not done:
            try:
                result = value.blocking()
            except Exception as error:
                done, value = _advance(steps.throw, error)
            else:
                done, value = _advance(steps.send, result)
    return value  # type: ignore[no-any-return]


async def arun(steps: Steps[T], *, heavy: bool = True) -> T:
    """With `heavy`, the work between the calls runs in a thread and leaves the event loop free."""
    working: asyncio.Future[tuple[bool, Any]] | None = None

    async def advance(resume: Callable[[Any], Call], given: Any) -> tuple[bool, Any]:
        nonlocal working
        if not heavy:
            return _advance(resume, given)
        work = partial(contextvars.copy_context().run, _advance, resume, given)
        working = asyncio.get_running_loop().run_in_executor(None, work)
        return await asyncio.shield(working)

    try:
        done, value = await advance(steps.send, None)
        while not done:
            try:
                result = await value.awaitable()
            except Exception as error:
                done, value = await advance(steps.throw, error)
            else:
                done, value = await advance(steps.send, result)
    finally:  # Cancelled steps must release what they hold, once their thread has let go of them.
        if working and not working.done():
            working.add_done_callback(lambda _: steps.close())
        else:
            steps.close()
    return value  # type: ignore[no-any-return]


def _advance(resume: Callable[[Any], Call], given: Any) -> tuple[bool, Any]:
    try:
        return False, resume(given)
    except StopIteration as stop:
        return True, stop.value
