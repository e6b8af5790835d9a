"""The node in graphs whose state knows nothing of it."""

import operator
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from pydantic import BaseModel

from benchmarks.checker import check
from langgraph_ctx import ContextNode, ContextState, ContextWarning, TranscriptSaver
from tests.support.graphs import MODEL, agent, chat, filler, thread


class Own(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]
    depot: str


class Appending(TypedDict):
    messages: Annotated[list, operator.add]


class Renamed(TypedDict):
    dialogue: Annotated[list[AnyMessage], add_messages]


class Model(BaseModel):
    messages: Annotated[list[AnyMessage], add_messages]
    depot: str = "north"


class RenamedModel(BaseModel):
    dialogue: Annotated[list[AnyMessage], add_messages]


@dataclass
class Data:
    messages: Annotated[list[AnyMessage], add_messages] = field(default_factory=list)


STATES = [MessagesState, Own, Appending, Renamed, Model, RenamedModel, Data]


def build(schema, context, key="messages", saver=None):
    prompts = []

    def call_model(state):
        prompts.append(list(state[key] if isinstance(state, dict) else getattr(state, key)))
        return {key: [AIMessage(filler(100), id=f"a{len(prompts)}")]}

    builder = StateGraph(schema).add_node("context", context).add_node("llm", call_model)
    builder.add_edge(START, "context").add_edge("context", "llm")
    return builder.compile(checkpointer=saver or TranscriptSaver(InMemorySaver())), prompts


@pytest.mark.parametrize("sync", [True, False], ids=["sync", "async"])
@pytest.mark.parametrize("schema", STATES)
async def test_the_guarantee_holds_and_the_memo_stays_out_of_the_output(schema, sync):
    key = "dialogue" if schema in (Renamed, RenamedModel) else "messages"
    reports, history = [], []
    node = ContextNode(MODEL, max_input_tokens=800, messages_key=key, on_report=reports.append)
    graph, prompts = build(schema, node, key)
    for n in range(15):
        history.append(HumanMessage(f"How does aisle {n} look?", id=f"u{n}"))
        given = {key: history[-1:], "depot": "south"}
        output = graph.invoke(given, thread()) if sync else await graph.ainvoke(given, thread())
        previous, reported = prompts[-2] if n else (), reports[-1].prefix_changed
        assert check(prompts[-1], history, budget=800, previous=previous, reported=reported) == []
        history.append(output[key][-1])
    assert output == {key: output[key]} | ({"depot": "south"} if schema in (Own, Model) else {})
    assert reports[-1].summary_version >= 2
    assert reports[-1].thread_tokens > 3000  # Only the memo can have carried this.
    assert graph.checkpointer.transcript(thread()) == history


def test_a_list_without_a_reducer_is_replaced():
    class Plain(TypedDict):
        messages: list

    graph, prompts = build(Plain, ContextNode(MODEL, max_input_tokens=800))
    history = [*chat(20), HumanMessage("Which dock?", id="ask")]
    graph.invoke({"messages": history}, thread())
    assert check(prompts[0], history, budget=800) == []


def test_two_nodes_keep_a_memo_each():
    class Two(Renamed):
        messages: Annotated[list[AnyMessage], add_messages]

    builder, reports = StateGraph(Two), []
    for key in ("messages", "dialogue"):
        node = ContextNode(MODEL, max_input_tokens=800, messages_key=key, on_report=reports.append)
        builder.add_node(f"fit_{key}", node)
    builder.add_edge(START, "fit_messages").add_edge("fit_messages", "fit_dialogue")
    graph = builder.compile(checkpointer=InMemorySaver())
    graph.invoke({"messages": chat(1), "dialogue": chat(2)}, thread())
    graph.invoke({"messages": [HumanMessage("Edited.", id="u0")]}, thread())
    assert [report.prefix_changed for report in reports] == [False, False, True, False]


def test_called_from_a_users_node_it_finds_the_memo_that_the_schema_hides():
    reports = []
    node = ContextNode(MODEL, max_input_tokens=800, on_report=reports.append)

    def context(state: Appending):
        return node.invoke(state)

    class State(Appending):
        context_memo: dict

    graph, _ = build(State, context)
    for text in ("Hello.", "Again."):
        graph.invoke({"messages": [HumanMessage(text)]}, thread())
    assert reports[-1].thread_tokens > 100


def test_it_warns_once_if_the_graph_has_no_place_for_the_memo():
    node = ContextNode(MODEL, max_input_tokens=800)
    graph, _ = build(MessagesState, lambda state: node.invoke(state))
    with pytest.warns(ContextWarning, match="context_memo: dict") as caught:
        for text in ("Hello.", "Again."):
            graph.invoke({"messages": [text]}, thread())
    assert len(caught) == 1


def test_it_warns_once_if_nothing_keeps_the_originals():
    bot = agent(saver=InMemorySaver())
    with pytest.warns(ContextWarning, match="TranscriptSaver") as caught:
        for start in (0, 20):
            bot.say([*chat(20, start=start), HumanMessage("Which dock?")])
    assert len(caught) == 1


@pytest.mark.parametrize("in_place", [True, False])
def test_compact_shrinks_a_thread_on_demand(in_place):
    bot = agent(8000, schema=ContextState, in_place=in_place)
    bot.say([*chat(20), HumanMessage("Which dock?")])
    bot.graph.update_state(thread(), bot.node.compact(bot.graph.get_state(thread()).values))
    bot.say("And then?")
    assert len(bot.prompt) <= 6
    assert len(bot.saver.transcript(thread())) == 44


def test_a_wrong_state_is_an_error_that_names_the_fix():
    node = ContextNode(MODEL, max_input_tokens=800)
    with pytest.raises(ValueError, match="messages_key="):
        build(Renamed, node, "dialogue")[0].invoke({"dialogue": ["Hello."]}, thread())
    with pytest.raises(TypeError, match="not a list"):
        node.invoke(chat(1))
