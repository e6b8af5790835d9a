"""Edits, resent chats, subgraphs and other channels. `test_model.py` mixes them at random."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, convert_to_openai_messages
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, add_messages

from langgraph_ctx import ContextNode, ContextState, TranscriptSaver
from tests.support.graphs import MODEL, filler, ids, thread
from tests.transcript.chats import (
    BUDGET,
    DURABILITIES,
    SCHEMAS,
    TranscriptState,
    answer,
    context,
    depot,
    line,
    on,
    question,
    reply,
    respond,
    state_of,
    talk,
    turns,
)


@SCHEMAS
def test_each_checkpoint_has_the_transcript_of_its_time(database, schema):
    chat = depot(database.saver(), schema=schema)
    talk(chat, 10)
    for snapshot in chat.graph.get_state_history(thread()):
        last = ids(snapshot.values.get("messages", []))[-1:]
        end = ids(turns(10)).index(*last) + 1 if last else 0
        assert chat.saver.transcript(snapshot.config) == turns(10)[:end]


@SCHEMAS
def test_a_replayed_step_starts_a_branch_of_its_own(database, schema):
    chat = depot(database.saver(), schema=schema)
    talk(chat, 10)
    first = chat.graph.get_state(thread()).config
    history = chat.graph.get_state_history(thread())
    before = next(
        s for s in history if s.next == ("context",) and s.values["messages"][-1].id == "u6"
    )
    chat.graph.invoke(None, before.config)
    talk(chat, range(20, 26))
    assert chat.saver.transcript(thread()) == turns([*range(7), *range(20, 26)])
    assert chat.saver.transcript(first) == turns(10)


@SCHEMAS
@DURABILITIES
@on("memory")
def test_a_client_that_resends_the_whole_chat_doubles_nothing(database, schema, durability):
    chat = depot(database.saver(), schema=schema)
    for n in range(14):
        sent = convert_to_openai_messages([*turns(n), question(n)], include_id=True)
        chat.say(sent, durability=durability)
        own = [name for name in ids(chat.prompt) if name in ids(turns(14))]
        assert own == ids([*turns(n), question(n)])[-len(own) :]
    assert chat.saver.transcript(thread()) == turns(14)
    assert len(chat.saver.compactions(thread())) < 7


@SCHEMAS
@pytest.mark.parametrize("greeting", [False, True])
def test_a_chat_that_is_resent_after_a_failed_call_ends_with_its_request(schema, greeting):
    old = [AIMessage(filler(300), id="a0"), HumanMessage(filler(300), id="u0")]
    sent = [*(old if greeting else old[::-1]), HumanMessage(filler(150), id="u1")]
    chat = depot(None, schema=schema, replies=[KeyError("503"), answer(1)])
    with pytest.raises(KeyError):
        chat.say(sent)
    chat.say(sent)
    assert ids(chat.prompt)[1:] == ["langgraph_ctx-summary", "u1"]
    assert chat.saver.transcript(thread()) == [*sent, answer(1)]


@SCHEMAS
@DURABILITIES
def test_messages_without_ids_are_kept_once_each(schema, durability):
    chat = depot(None, schema=schema, replies=[filler(100)])
    for n in range(12):
        given = ["yes", ("user", "yes"), {"role": "user", "content": "yes"}][n % 3]
        chat.say(given, durability=durability)
    assert [m.text for m in chat.saver.transcript(thread())] == ["yes", filler(100)] * 12


@SCHEMAS
def test_two_runs_at_once_each_keep_a_whole_branch(database, schema):
    talk(depot(database.saver(), schema=schema), 4)
    saver, meeting = database.saver(), Barrier(2, timeout=60)
    start = depot(saver, schema=schema).graph.get_state(thread()).config

    def in_step(prompt):
        meeting.wait()
        return reply(prompt)

    def run(numbers):
        graph = depot(saver, schema=schema, replies=in_step).graph
        given = {"messages": [*turns(numbers[:-1]), question(numbers[-1])]}
        return list(graph.stream(given, start, stream_mode="checkpoints"))[-1]["config"]

    branches = [range(10, 16), range(20, 26)]
    with ThreadPoolExecutor() as pool:
        ends = list(pool.map(run, branches))
    for numbers, end in zip(branches, ends, strict=True):
        assert database.saver().transcript(end) == turns([*range(4), *numbers])


@DURABILITIES
@pytest.mark.parametrize("inner", [MessagesState, ContextState])
@pytest.mark.parametrize("outer", [MessagesState, ContextState])
def test_what_a_subgraph_makes_and_evicts_reaches_the_parent(outer, inner, durability):
    def five_more(state):
        n = int(state["messages"][-1].id[1:])
        return {"messages": [answer(n), *turns(range(n + 1, n + 6)), question(n + 6)]}

    saver = TranscriptSaver(InMemorySaver())
    subgraph = line(inner, work=five_more, context=context(), llm=respond)
    talk(line(outer, saver, agent=subgraph), [0, 7, 14], durability=durability)
    assert saver.transcript(thread()) == turns(21)
    covered = [message for each in saver.compactions(thread()) for message in each.messages]
    assert len(covered) > 30
    assert covered == turns(21)[: len(covered)]


@SCHEMAS
@pytest.mark.parametrize("spare", range(0, 70, 10))
def test_a_subgraph_with_no_room_for_a_summary_loses_nothing(schema, spare):
    last = HumanMessage(filler(BUDGET - 30 - spare), id="u9")
    saver = TranscriptSaver(InMemorySaver())
    work = {"messages": [answer(0), *turns([1, 2]), last]}
    subgraph = line(schema, work=lambda state: work, context=context(), llm=respond)
    talk(line(schema, saver, agent=subgraph), 1)
    assert saver.transcript(thread()) == [*turns(3), last, answer(9)]


def test_a_subgraph_with_its_own_memory_has_its_own_transcript(database):
    class Outer(TypedDict):
        n: int

    subgraph = line(MessagesState, True, context=context(), llm=respond)

    def ask(state):
        subgraph.invoke({"messages": [question(state["n"])]})

    saver = database.saver()
    graph = line(Outer, saver, expert=ask)
    for n in range(12):
        graph.invoke({"n": n}, thread())
        if n == 8:
            saver.prune(["t"])
    assert saver.transcript(thread(checkpoint_ns="expert")) == turns(12)
    assert saver.transcript(thread()) == []


@DURABILITIES
def test_a_transcript_channel_works_as_any_other(durability):
    chat = depot(None, schema=TranscriptState)
    talk(chat, 12, durability=durability)
    assert len(state_of(chat)) < 12
    assert chat.saver.transcript(thread()) == turns(12)


@DURABILITIES
@pytest.mark.parametrize("channel", [add_messages, TranscriptState.__annotations__["messages"]])
def test_the_key_of_the_node_is_kept_without_being_named(channel, durability):
    kind = Annotated[list, channel] if channel is add_messages else channel
    schema = TypedDict("State", {"chat": kind})  # noqa: UP013
    saver = TranscriptSaver(InMemorySaver())
    node = ContextNode(MODEL, max_input_tokens=BUDGET, messages_key="chat")
    graph = line(schema, saver, context=node, llm=lambda state: {"chat": [reply(state["chat"])]})
    for n in range(12):
        graph.invoke({"chat": [question(n)]}, thread(), durability=durability)
    assert saver.transcript(thread()) == turns(12)


def test_a_message_that_is_edited_after_it_was_archived_reads_as_edited(database):
    chat = depot(database.saver())
    talk(chat, 12)
    before = chat.graph.get_state(thread()).config
    edited = AIMessage("It was moved to bay 4.", id="a0")
    chat.graph.update_state(thread(), {"messages": [edited]}, "llm")
    talk(chat, range(12, 20))
    assert chat.saver.transcript(thread()) == [question(0), edited, *turns(range(1, 20))]
    assert chat.saver.transcript(thread(), limit=1, before="u1") == [edited]
    assert chat.saver.transcript(before) == turns(12)
