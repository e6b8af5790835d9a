"""Steps that are cut off release what they hold, although the error is still referred to."""

import asyncio
import threading

import pytest

from langgraph_ctx.steps import Call, arun, run


def holding(released, call, work=lambda: None):
    try:
        work()
        yield call
    finally:
        released.set()


def test_an_interrupted_call():
    def interrupt():
        raise KeyboardInterrupt

    steps = holding(released := threading.Event(), Call(interrupt, interrupt))
    with pytest.raises(KeyboardInterrupt):
        run(steps)
    assert released.is_set()


@pytest.mark.parametrize("heavy", [True, False])
async def test_a_cancelled_call(heavy):
    async def cancel():
        task.cancel()
        await asyncio.Event().wait()

    steps = holding(released := threading.Event(), Call(cancel, cancel))
    task = asyncio.create_task(arun(steps, heavy=heavy))
    await asyncio.wait([task])
    assert task.cancelled() and released.is_set()


async def test_a_cancel_during_the_work_between_calls():
    go_on, released = threading.Event(), asyncio.Event()
    steps = holding(released, None, go_on.wait)
    task = asyncio.create_task(arun(steps))
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    held = not released.is_set()
    go_on.set()
    await asyncio.wait_for(released.wait(), 30)
    assert task.cancelled() and held
