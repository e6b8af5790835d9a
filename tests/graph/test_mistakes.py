"""A likely mistake in the setup is named, and is never passed over in silence."""

import pytest
from langchain_core.messages import SystemMessageChunk
from langchain_core.prompts import ChatPromptTemplate
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctx import ContextNode, ContextWarning, Memory, Source, TranscriptSaver, recall_tool
from langgraph_ctx.testing import ScriptedModel
from tests.support.graphs import MODEL, agent, calling, chat, fitted, thread


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda: ContextNode(MODEL, sources=[Memory]), r"Memory\(\)"),
        (lambda: ContextNode(MODEL, policy={"keep_turns": 2}), "must be a Policy"),
        (lambda: ContextNode(MODEL, tools=[recall_tool]), "call it"),
        (lambda: TranscriptSaver(InMemorySaver()).transcript("1"), "configurable"),
        (lambda: TranscriptSaver(InMemorySaver()).prune(thread()), "not a config"),
    ],
)
def test_a_wrong_argument_is_an_error_that_names_the_fix(mistake, said):
    with pytest.raises(Exception, match=said):
        mistake()


def test_a_chain_whose_template_goes_uncounted_warns():
    chain = ChatPromptTemplate([("system", "Be brief.")]) | ScriptedModel()
    with pytest.warns(ContextWarning, match="system="):
        ContextNode(chain, max_input_tokens=1000)


def test_a_cap_that_holds_nothing_of_a_source_is_reported():
    bot = agent(sources=[Source("plan", max_tokens=5, read=lambda state: "Pro")])
    bot.say("Hello")
    assert bot.reports[-1].errors == {"plan": "BudgetExceeded"}


def test_recall_says_when_the_removed_messages_were_not_stored():
    replies = [calling("c", "recall_history", query="zebra"), "Sorry."]
    bot = agent(replies=replies, tools=[recall_tool()], saver=InMemorySaver())
    with pytest.warns(ContextWarning):
        bot.say(["My zebra is Bob.", *chat(20), "Who is Bob?"])
    assert "were not stored" in bot.prompt[-1].text


def test_a_system_chunk_is_a_system_message():
    rule = SystemMessageChunk("Be brief.", id="rule")
    prompt, _ = fitted(ContextNode(MODEL, max_input_tokens=1000), [rule, *chat(20)[:-1]])
    assert prompt[0] == rule and len(prompt) < 20
