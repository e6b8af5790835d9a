"""Full-text search of a branch."""

import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import HumanMessage, convert_to_messages
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_ctx import TranscriptSaver
from langgraph_ctx.transcript.search import TextIndex
from tests.support.graphs import ids, thread, tool_round
from tests.support.shared import dataset
from tests.transcript.chats import depot, question, talk, turns
from tests.transcript.databases import Spy

TEXTS = {
    "stem": "We were shipping the replacements yesterday.",
    "order": "My order is ORD-2024-17, placed in May.",
    "near": "In 2024 we had 17 ord-inary days, and 17 more in 2024.",
    "path": "The bug is in src/billing/tax_rates.py today.",
    "mail": "Write to ada.okoye@example.com soon.",
    "chinese": "请把我的订单改寄到上海浦东的仓库。",
    "japanese": "来週の会議は大阪で行います。",
    "accents": "Le café de Zürich est fermé.",
    "russian": "Посылка задержана на таможне.",
    "common": "To be or not to be.",
}


@pytest.fixture(scope="module")
def saver():
    chat = depot(None)
    messages = [HumanMessage(text, id=name) for name, text in TEXTS.items()]
    chat.say([*messages, *tool_round("c", "41 kg", name="weigh", pallet="PL-88"), question(0)])
    talk(chat, range(1, 12))
    return chat.saver


def found(saver, query, config=None, **options):
    return [hit.message.id for hit in saver.search(config or thread(), query, **options)]


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("shipped replacement", "stem"),
        ("ORD-2024-17", "order"),
        ("what about ord-2024-17?", "order"),
        ("tax_rates.py", "path"),
        ("ada.okoye@example.com", "mail"),
        ("上海仓库", "chinese"),
        ("寄", "chinese"),
        ("大阪", "japanese"),
        ("cafe zurich", "accents"),
        ("ТАМОЖНЕ", "russian"),
        ("to be or not", "common"),
        ("PL-88", "ai-c"),
        ("CR-11-7", "u11"),
    ],
)
def test_the_best_match_comes_first(saver, query, best):
    assert found(saver, query)[0] == best


def test_hits_are_originals_in_order_of_score(saver):
    hits = saver.search(thread(), "crate CR-3-7", limit=4)
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert (len(hits), hits[0].message) == (4, question(3))
    assert found(saver, "crate", limit=0) == found(saver, "zeppelin") == found(saver, " ?") == []
    assert found(saver, "conversation_summary") == found(saver, "crate", thread("other")) == []


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from(['"', "*", "(", "^", ":", "-", "NOT", "NEAR(", "\0", "\ud83d"]) | st.text()
    )
)
def test_any_query_is_just_text(saver, parts):
    assert "stem" in found(saver, " ".join(["replacements", *parts]), limit=99)


def test_the_telling_word_of_a_long_query_counts(saver):
    query = " ".join(f"w{n}-x" for n in range(100))
    assert found(saver, f"{query} replacements") == ["stem"]


def test_a_word_that_most_messages_hold_still_fills_the_hits():
    index = TextIndex()
    index.add(HumanMessage("parcel lost" if n < 2 else "parcel sent", id=str(n)) for n in range(9))
    terms = ['"parcel"', '"lost"']
    assert list(index.ranked(terms, 2, [])) == ["1", "0"]
    assert list(index.ranked(terms, 4, [])) == ["1", "0", "8", "7"]


def test_search_follows_branches_edits_and_growth():
    chat = depot(None)
    talk(chat, 8)
    fork = chat.graph.get_state(thread()).config
    talk(chat, range(8, 16))
    first = chat.graph.get_state(thread()).config
    assert found(chat.saver, "CR-9-7")[0] == "u9"
    chat.say([HumanMessage("Find the ladder.", id="u7"), question(20)], fork)
    talk(chat, range(21, 30))
    for _ in range(2):
        assert "u9" not in found(chat.saver, "CR-9-7", limit=99)
        assert found(chat.saver, "ladder") == ["u7"]
        assert found(chat.saver, "ladder", first) == []
        assert sorted(found(chat.saver, "crate", fork)) == ids(turns(8))[::2]


def test_a_repeated_search_reads_only_its_hits():
    chat = depot(None)
    chat.say([*turns(1000), question(1000)])
    assert found(chat.saver, "CR-5-7", limit=1) == ["u5"]
    spy = Spy(chat.saver.inner, "get_tuple")
    assert found(chat.saver, "CR-700-7", limit=1) == ["u700"]
    assert len(spy.calls) == 2


async def test_async_search_indexes_and_ranks_off_the_event_loop(monkeypatch):
    saver, threads = TranscriptSaver(InMemorySaver()), set()
    await depot(saver).graph.ainvoke({"messages": [*turns(40), question(40)]}, thread())
    add = TextIndex.add

    def noting(index, messages):
        threads.add(threading.current_thread())
        add(index, messages)

    monkeypatch.setattr(TextIndex, "add", noting)
    assert (await saver.asearch(thread(), "CR-5-7"))[0].message == question(5)
    assert threads
    assert threading.current_thread() not in threads


def test_it_finds_the_evidence_for_questions_on_long_chats():
    evidence = recalled = 0
    for record in dataset("memory"):
        said = [turn for session in record["haystack_sessions"] for turn in session]
        messages = (
            {"role": t["role"], "content": t["content"], "id": f"u{n}"} for n, t in enumerate(said)
        )
        chat = depot(None)
        chat.say(convert_to_messages(messages))
        wanted = {f"u{n}" for n, turn in enumerate(said) if turn.get("has_answer")}
        evidence += len(wanted)
        recalled += len(wanted.intersection(found(chat.saver, record["question"])))
    assert recalled / evidence >= 0.82
