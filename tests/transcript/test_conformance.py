"""LangGraph's own suite for checkpointers."""

import inspect

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.conformance import checkpointer_test, validate

from langgraph_ctx import TranscriptSaver
from tests.transcript.chats import on
from tests.transcript.databases import encrypted

CAPABILITIES = {"put", "put_writes", "get_tuple", "list", "delete_thread", "copy_thread", "prune"}


def through_sync_methods(saver):
    """The suite is async only."""

    def twin(name):
        async def method(self, *args, **kwargs):
            return getattr(saver, name)(*args, **kwargs)

        return method

    async def alist(self, *args, **kwargs):
        for found in list(saver.list(*args, **kwargs)):
            yield found

    names = [*CAPABILITIES - {"list"}, "get_delta_channel_history"]
    methods = {f"a{name}": twin(name) for name in names} | {"alist": alist}
    methods["get_next_version"] = staticmethod(saver.get_next_version)
    return type("Adapter", (BaseCheckpointSaver,), methods)()


async def results(saver):
    @checkpointer_test(name="TranscriptSaver")
    async def factory():
        yield saver

    return {name: r for name, r in (await validate(factory)).results.items() if r.detected}


def assert_passed(found):
    assert [failure for result in found.values() for failure in result.failures] == []
    assert {name for name, result in found.items() if result.tests_passed} >= CAPABILITIES


@on("memory", "sqlite", "postgres", "pooled")
async def test_async_savers_conform(database):
    async with database.async_inner() as inner:
        assert_passed(await results(TranscriptSaver(inner)))


@on("memory", "sqlite", "postgres", "pooled")
async def test_sync_savers_conform(database):
    assert_passed(await results(through_sync_methods(database.saver())))


@on("sqlite", "postgres")
async def test_encrypted_savers_conform(database):
    async with database.async_inner(encrypted()) as inner:
        assert_passed(await results(TranscriptSaver(inner)))


@on("shallow")
async def test_a_shallow_saver_passes_all_that_it_passes_bare(database):
    def failed(result):
        return {failure.partition(":")[0] for failure in result.failures}

    async with database.async_inner() as inner:
        bare, wrapped = await results(inner), await results(TranscriptSaver(inner))
    assert bare["put"].tests_passed
    for name, result in bare.items():
        assert failed(wrapped[name]) <= failed(result)


def test_every_method_of_the_base_class_is_forwarded():
    derived = {"get", "aget"}  # The base class builds these on get_tuple.
    public = {name for name in vars(BaseCheckpointSaver) if not name.startswith("_")}
    able = type("Able", (BaseCheckpointSaver,), {"delete_for_runs": lambda self, run_ids: None})
    kind = type(TranscriptSaver(able()))
    for name in public - derived:
        ours, base = inspect.getattr_static(kind, name), vars(BaseCheckpointSaver)[name]
        assert ours is not base, f"{name} is not forwarded"
        if inspect.isfunction(base):
            assert [*inspect.signature(ours).parameters] == [*inspect.signature(base).parameters]
