"""Pages, the audit trail, and the prompt of a checkpoint."""

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctx import ContextState, TranscriptSaver
from langgraph_ctx.middleware import ContextMiddleware
from langgraph_ctx.testing import ScriptedModel
from tests.support.graphs import MODEL, ids, thread
from tests.transcript.chats import BUDGET, DURABILITIES, depot, question, reply, talk, turns
from tests.transcript.databases import Spy

MODES = pytest.mark.parametrize(
    "options", [{}, {"schema": ContextState}, {"in_place": False}], ids=["plain", "delta", "view"]
)


@pytest.mark.parametrize("limit", [1, 7, 100])
def test_pages_add_up_to_the_transcript(database, limit):
    saver = database.saver()
    talk(depot(saver), 15)
    read = []
    while page := saver.transcript(thread(), limit=limit, before=read[0] if read else None):
        assert len(page) == min(limit, 30 - len(read))
        read = page + read
    assert read == turns(15)
    assert saver.transcript(thread(), before="a2") == turns(3)[:-1]
    assert saver.transcript(thread(), limit=0) == []
    with pytest.raises(ValueError, match="'nowhere' names no message"):
        saver.transcript(thread(), before="nowhere")


def test_a_page_of_a_long_thread_takes_few_reads():
    inner = InMemorySaver()
    depot(TranscriptSaver(inner)).say([*turns(2000), question(2000)])
    spy = Spy(inner, "get_tuple", "list")
    for before, first in [(None, 1991), ("u1000", 990), ("u10", 0)]:
        spy.calls.clear()
        page = TranscriptSaver(inner).transcript(thread(), limit=20, before=before)
        assert page == turns(range(first, first + 10))
        assert len(spy.calls) <= 10  # Of more than a hundred segments.


def summaries_sent(model):
    sent = [
        m.text for prompt in model.prompts for m in prompt if "<conversation_summary>" in m.text
    ]
    return list(dict.fromkeys(sent))


def assert_trail(trail, model, count):
    assert len(trail) > 1
    assert [each.version for each in trail] == list(range(1, len(trail) + 1))
    assert [each.summary for each in trail] == summaries_sent(model)
    left = [message.id for each in trail for message in each.messages]
    assert left == [name for name in ids(turns(count))[:-1] if name not in ids(model.prompts[-1])]


@MODES
@DURABILITIES
def test_the_audit_shows_each_summary_and_what_it_covers(database, options, durability):
    summarizer = ScriptedModel(replies=[f"Summary number {n}." for n in range(99)])
    chat = depot(database.saver(), summarizer=summarizer, **options)
    talk(chat, 14, durability=durability)
    trail = database.saver().compactions(thread())
    assert_trail(trail, chat.model, 14)
    assert trail[0].messages[:2] == tuple(turns(1))


@DURABILITIES
@pytest.mark.parametrize("in_place", [True, False])
def test_the_audit_shows_the_compactions_of_the_middleware(in_place, durability):
    saver, model = TranscriptSaver(InMemorySaver()), ScriptedModel(replies=reply, model_name=MODEL)
    middleware = ContextMiddleware(max_input_tokens=BUDGET, in_place=in_place)
    talk(
        create_agent(model, middleware=[middleware], checkpointer=saver), 14, durability=durability
    )
    assert_trail(saver.compactions(thread()), model, 14)


@MODES
def test_the_audit_follows_the_branch(options):
    chat = depot(None, **options)
    talk(chat, 8)
    fork, early = chat.graph.get_state(thread()).config, chat.saver.compactions(thread())
    talk(chat, range(8, 16))
    assert chat.saver.compactions(fork) == early != chat.saver.compactions(thread())


def test_a_view_that_is_begun_anew_covers_its_messages_again():
    chat = depot(None, in_place=False)
    talk(chat, 10)
    edited = HumanMessage("Where is the ladder?", id="u0")
    chat.graph.update_state(thread(), {"messages": [edited, AIMessage("Gone.", id="a0")]}, "llm")
    talk(chat, [10])
    latest = chat.saver.compactions(thread())[-1]
    assert (latest.version, latest.messages[0]) == (1, edited)


@MODES
def test_the_prompt_is_there_as_it_stood_at_each_checkpoint(database, options):
    chat = depot(database.saver(), **options)
    talk(chat, 10)
    calls = [s.config for s in chat.graph.get_state_history(thread()) if s.next == ("llm",)]
    stood = [database.saver().prompt(config) for config in reversed(calls)]
    assert stood == [prompt[1:] for prompt in chat.model.prompts]
