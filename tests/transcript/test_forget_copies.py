"""`forget` reaches the copies that tools and reviewers were given."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.types import Command

from langgraph_ctx import recall_tool
from langgraph_ctx.history.identity import reference
from langgraph_ctx.middleware import ContextMiddleware
from langgraph_ctx.testing import ScriptedModel
from tests.support.graphs import agent, calling, filler, ids, text_of, thread
from tests.transcript.chats import depot, talk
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


def test_an_unknown_id_is_logged(caplog):
    chat = depot(None)
    talk(chat, 1)
    chat.saver.forget(thread(), ["u0", "typo"])
    assert "ids ['typo'] to forget" in caplog.text
