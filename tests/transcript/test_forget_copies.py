"""`forget` reaches the copies that tools and reviewers were given."""

from collections import deque
from typing import Annotated, Any, Literal

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, add_messages
from langgraph.types import Command
from pydantic import BaseModel

from langgraph_ctx import TranscriptSaver, recall_tool
from langgraph_ctx.history.identity import reference
from langgraph_ctx.middleware import ContextMiddleware
from langgraph_ctx.testing import ScriptedModel
from tests.support.graphs import agent, calling, filler, ids, text_of, thread, tool_round
from tests.transcript.chats import depot, line, talk
from tests.transcript.test_forget import SECRET, traces


@pytest.mark.parametrize("asked", [{"query": "bill"}, {"ref": reference(SECRET.id)}])
def test_what_the_model_recalled_goes_too(database, asked):
    replies = [filler(900), calling("c", "recall_history", **asked), filler(900), "OK."]
    chat = agent(1200, replies=replies, tools=[recall_tool()], saver=database.saver())
    chat.say(SECRET)
    chat.say(filler(300))
    assert "okapi" in chat.prompt[-1].text
    chat.say(filler(300))
    chat.saver.forget(thread(), [SECRET.id])
    assert traces(database) == []
    chat.say("And now?")
    assert "ZX-4417" not in text_of(chat.prompt)
    assert "ai-c" in ids(chat.saver.transcript(thread()))


def test_short_and_escaped_arguments_go_from_tasks_and_interrupts(database):
    @tool
    def pay(account: str, note: str) -> str:
        """Pays."""
        return "Paid."

    model = ScriptedModel(replies=[calling("c", "pay", account="ZX-4417", note="An\nokapi"), "OK."])
    middleware = [HumanInTheLoopMiddleware({"pay": True}), ContextMiddleware(max_input_tokens=900)]
    graph = create_agent(model, [pay], middleware=middleware, checkpointer=database.saver())
    graph.invoke({"messages": ["Pay."]}, thread())
    graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), thread())
    assert traces(database) == ["okapi", "ZX-4417"]
    graph.checkpointer.forget(thread(), ["ai-c"])
    assert traces(database) == []


@pytest.mark.parametrize(
    "holding",
    [
        lambda text: {text, "stays"},
        lambda text: frozenset({text}),
        lambda text: deque([text, "stays"]),
        lambda text: {text: 1, "stays": 2},
        lambda text: {"id": "ticket-1", "type": "ticket", "content": text},
    ],
    ids=["set", "frozenset", "deque", "key", "record"],
)
def test_the_text_goes_from_any_container_of_the_state(database, holding):
    class State(MessagesState):
        held: Any

    graph = line(State, database.saver(), hold=lambda state: {"held": holding(SECRET.text)})
    graph.invoke({"messages": [SECRET]}, thread())
    graph.checkpointer.forget(thread(), [SECRET.id])
    assert traces(database) == []
    assert graph.get_state(thread()).values["held"] == holding("[forgotten]")


def test_an_unknown_id_is_logged(caplog):
    chat = depot(None)
    talk(chat, 1)
    chat.saver.forget(thread(), ["u0", "typo"])
    assert "ids ['typo'] to forget" in caplog.text


@pytest.mark.parametrize("note", ["The first note.", "Another note."], ids=["same", "other"])
@pytest.mark.parametrize("reviewed", [True, False])
def test_a_paused_call_keeps_the_arguments_that_it_shares(reviewed, note):
    sent, to = [], "ann@example.com"

    @tool
    def send(to: str, note: str) -> str:
        """Sends."""
        sent.append({"to": to, "note": note})
        return "Sent."

    old, new = (
        calling("old", "send", to=to, note="The first note."),
        calling("new", "send", to=to, note=note),
    )
    graph = create_agent(
        ScriptedModel(replies=[old, "OK.", new, "OK."]),
        [send],
        middleware=[HumanInTheLoopMiddleware({"send": True})] if reviewed else [],
        interrupt_before=[] if reviewed else ["tools"],
        checkpointer=TranscriptSaver(InMemorySaver()),
    )
    go_on = Command(resume={"decisions": [{"type": "approve"}]}) if reviewed else None
    for given in {"messages": ["Send it."]}, go_on, {"messages": ["Again."]}:
        graph.invoke(given, thread())
    shown = graph.get_state(thread()).interrupts
    graph.checkpointer.forget(thread(), [old.id])
    assert graph.get_state(thread()).interrupts == shown
    graph.invoke(go_on, thread())
    assert sent[-1] == {"to": to, "note": note}


def test_names_in_the_state_and_the_metadata_outlive_a_call_that_passed_them():
    class State(BaseModel):
        messages: Annotated[list, add_messages]
        team: Literal["billing_support"]
        log: str

    saver, user = TranscriptSaver(InMemorySaver()), "sofia_kim_7287"
    graph = line(State, saver, idle=lambda state: None)
    messages = tool_round("c", user, team="billing_support")
    state = {"messages": messages, "team": "billing_support", "log": "Sent to billing_support."}
    graph.invoke(state, thread(user_id=user))
    saver.forget(thread(), ids(messages))
    assert len(list(saver.list(None, filter={"user_id": user}))) == 3
    after = graph.invoke({"messages": []}, thread())
    assert after == {"messages": [], "team": "billing_support", "log": "Sent to [forgotten]."}
