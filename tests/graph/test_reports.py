import dataclasses
import json
import logging
from xml.etree import ElementTree

import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableLambda

from langgraph_ctx import Policy, Report, Source, count_tokens
from langgraph_ctx.compaction.report import Usage
from langgraph_ctx.strategies import Mask
from langgraph_ctx.testing import ScriptedModel
from tests.support.graphs import (
    MODEL,
    agent,
    calling,
    chat,
    filler,
    ids,
    text_of,
    thread,
    tool_round,
)

ASK = HumanMessage("Which dock is free?", id="ask")


def billing(scale=1.0, cached=(0,)):
    """Replies that bill `scale` times the true count, with these cache reads in turn."""
    reads = list(cached)

    def reply(prompt):
        billed = round(count_tokens(prompt, model=MODEL) * scale)
        usage = {"input_tokens": billed, "output_tokens": 2, "total_tokens": billed + 2}
        usage["input_token_details"] = {"cache_read": reads.pop(0) if reads else 0}
        return AIMessage("OK.", usage_metadata=usage, response_metadata={"finish_reason": "stop"})

    return reply


def last_report(*turns, **options):
    bot = agent(**options)
    for turn in turns:
        bot.say(turn)
    return bot.reports[-1]


def test_a_report_accounts_for_the_whole_request():
    bot = agent(sources=[Source("goal", max_tokens=50, read=lambda state: "Ship it.")])
    bot.say([*chat(10), HumanMessage("Weigh it."), *tool_round("c", "41 kg")], thread("depot"))
    report = bot.reports[0]
    assert (report.thread_id, report.model, report.budget) == ("depot", MODEL, 1000)
    assert report.used == sum(report.layers.values()) == count_tokens(bot.prompt, model=MODEL)
    assert (report.remaining, report.utilization) == (1000 - report.used, report.used / 1000)
    parts = "system", "summary", "dialogue", "tool_rounds", "source:goal"
    assert all(report.layers[part] > 0 for part in parts)
    assert list(report.kept) == ids(bot.prompt[1:])
    assert report.latency > 0


def test_dropped_and_summarized_messages_are_named_once():
    bot = agent(summarizer=ScriptedModel(replies=["Aisles were checked."]), replies=["OK."])
    for turn in [*chat(10), ASK], "Thanks", [*chat(10, start=10), HumanMessage("Next?")]:
        bot.say(turn)
    first, quiet, second = bot.reports
    gone = tuple(name for name in ids(chat(10)) if name not in first.kept)
    assert first.dropped == first.summarized == gone != ()
    assert quiet.dropped == quiet.summarized == ()
    assert set(second.dropped).isdisjoint(gone)
    assert [(r.summary_version, r.compacted, r.prefix_changed) for r in bot.reports] == [
        (1, True, False),
        (1, False, False),
        (2, True, True),
    ]


@pytest.mark.parametrize("in_place", [True, False])
def test_clipped_masked_and_repaired_messages_are_named(in_place):
    assert last_report([ASK, *tool_round("c", filler(5000))], in_place=in_place).clipped == (
        "result-c",
    )
    rounds = [
        message
        for name in "abcde"
        for message in tool_round(name, filler(1000 if name == "a" else 7))
    ]
    masking = last_report(
        [ASK, *rounds], policy=Policy(strategies=[Mask()], compact_to=0.8), in_place=in_place
    )
    assert "result-a" in masking.masked
    stray = tool_round("x", "41 kg")[1]
    damaged = last_report([HumanMessage("Hi"), stray, calling("c"), ASK], in_place=in_place)
    assert (len(damaged.repaired), damaged.dropped) == (2, ())
    assert "result-x" in damaged.repaired


def test_the_previous_estimate_stands_beside_its_bill():
    bot = agent(replies=billing(2, cached=[16]))
    bot.say("Hi")
    bot.say("Thanks")
    first, second = bot.reports
    assert first.previous is None
    assert second.previous == Usage(first.used, 2 * first.used, 16, 2, "stop")


@pytest.mark.parametrize(
    ("metadata", "reason"),
    [
        ({"stop_reason": "end_turn"}, "end_turn"),
        ({"done_reason": "length"}, "length"),
        ({"status": "incomplete", "incomplete_details": {"reason": "max_tokens"}}, "max_tokens"),
        ({}, None),
    ],
)
def test_each_provider_has_its_word_for_the_finish_reason(metadata, reason):
    usage = last_report("Hi", "Thanks", replies=[AIMessage("OK.", response_metadata=metadata)])
    assert (usage.previous.finish_reason, usage.previous.billed) == (reason, None)


def test_a_report_goes_to_the_callback_the_log_and_the_custom_stream(caplog):
    bot = agent()
    with caplog.at_level(logging.DEBUG, "langgraph_ctx"):
        streamed = list(bot.graph.stream({"messages": ["Hi"]}, thread(), stream_mode="custom"))
        bot.say([*chat(10), ASK])
    assert isinstance(streamed[0], Report)
    assert streamed == bot.reports[:1]
    assert [record.report for record in caplog.records] == bot.reports
    assert [record.levelname for record in caplog.records] == ["DEBUG", "INFO"]


async def test_a_report_reaches_the_async_stream():
    bot = agent()
    stream = bot.graph.astream({"messages": ["Hi"]}, thread(), stream_mode="custom")
    assert [report async for report in stream] == bot.reports != []


def test_a_callback_that_raises_never_fails_the_turn(caplog):
    assert agent(replies=["OK."], on_report=lambda _: 1 / 0).say("Hi")["messages"][-1].text == "OK."
    assert "ZeroDivisionError" in caplog.text


def test_a_report_holds_no_content_even_of_errors():
    def fail(_):
        raise ValueError("The crew checked the racks")

    source = Source("docs", max_tokens=50, read=fail)
    report = last_report([*chat(10), ASK], sources=[source], summarizer=RunnableLambda(fail))
    assert report.errors == {"docs": "ValueError", "summarizer": "ValueError"}
    forms = json.dumps(dataclasses.asdict(report)), str(report), report._repr_html_()
    assert not any(word in form for word in ("racks", "dock", "Aisle") for form in forms)


def test_a_report_reads_in_a_terminal_and_in_a_notebook():
    report = dataclasses.replace(
        last_report("Hi", "Thanks", replies=billing()),
        thread_id="<b>\x1b[2J",
        used=900,
        layers={"system": 100, "summary": 0, "dialogue": 800},
        previous=Usage(1200, 1210, None, 2, "stop"),
        thread_tokens=1212,
        latency=0.0012,
        flags=("near_budget",),
    )
    assert str(report).splitlines() == [
        "gpt-4.1, thread <b>?[2J: 900 of 1,000 tokens (90%), 100 left",
        "  layers    system 100, dialogue 800",
        "  messages  3 kept",
        "  prefix    unchanged",
        "  previous  estimated 1,200, billed 1,210, output 2 (stop)",
        "  spent     1,212 tokens so far",
        "  latency   1.2 ms",
        "  flag      near_budget: the request takes over 85% of the budget",
    ]
    page = dataclasses.replace(report, thread_id="<script>")._repr_html_()
    page = ElementTree.fromstring(f"<div>{page}</div>")
    assert "<script>" in page.findtext(".//b")
    assert [row[1].text for row in page.iter("tr")] == [s[12:] for s in str(report).split("\n")[1:]]


def retrieving(*sizes):
    tokens = iter(sizes)
    retriever = RunnableLambda(lambda query: [Document(filler(next(tokens)))])
    source = Source("docs", max_tokens=150, retriever=retriever)
    return last_report(*["Next?"] * len(sizes), sources=[source], replies=["OK."])


def loop(results, dialogue):
    rounds = [message for name in "abc" for message in tool_round(name, filler(results // 3))]
    return last_report([*chat(1, dialogue), ASK, *rounds])


def compacting(*compacts):
    turns = [[*chat(10 * c, start=10 * n), HumanMessage("Next?")] for n, c in enumerate(compacts)]
    return last_report(*turns, replies=["OK."])


def summarizing(requests, summary="Aisles were checked."):
    said = [HumanMessage(f"Book crate CR-{n}0471 on truck TR-{n}88.") for n in range(requests)]
    replies = [m for request in said for m in (request, AIMessage(filler(1200 // requests)))]
    return last_report([*replies, ASK], summarizer=ScriptedModel(replies=lambda _: summary))


def caching(*reads):
    return last_report(filler(300), *["Next?"] * len(reads), replies=billing(cached=reads))


def reading(read):
    return last_report("Hi", sources=[Source("account", max_tokens=50, read=read)])


FLAGS = {
    "near_budget": (lambda: last_report(filler(860)), lambda: last_report(filler(800))),
    "cache_hits_fell": (lambda: caching(0, 256, 64), lambda: caching(0, 256, 192)),
    "retrieval_at_cap": (lambda: retrieving(400, 400, 400), lambda: retrieving(400, 400, 50, 400)),
    "summary_at_cap": (lambda: summarizing(60), lambda: summarizing(1)),
    "tool_output_crowding": (lambda: loop(600, 50), lambda: loop(480, 260)),
    "estimator_drift": (
        lambda: last_report(filler(300), "Next?", replies=billing(1.2)),
        lambda: last_report(filler(300), "Next?", replies=billing(1.05)),
    ),
    "frequent_compaction": (
        lambda: compacting(1, 1, 0, 1, 1),
        lambda: compacting(1, 1, 0, 0, 1, 1),
    ),
    "summarizer_failed": (lambda: summarizing(1, TimeoutError()), lambda: summarizing(1)),
    "source_failed": (lambda: reading(lambda state: 1 / 0), lambda: reading(lambda state: "Pro")),
}


@pytest.mark.parametrize("flag", FLAGS)
def test_a_flag_is_raised(flag):
    report = FLAGS[flag][0]()
    assert flag in report.flags
    assert f"{flag}: " in str(report)


@pytest.mark.parametrize("flag", FLAGS)
def test_a_flag_is_not_raised_just_short_of_its_cause(flag):
    assert flag not in FLAGS[flag][1]().flags


def test_neither_a_compaction_nor_a_long_message_counts_as_a_fall_in_cache_hits():
    bot = agent(replies=billing(cached=[0, 128, 128, 0]))
    for turn in filler(150), "Next?", filler(500), filler(400), "Next?":
        bot.say(turn)
    assert [report.compacted for report in bot.reports] == [False, False, False, True, False]
    assert not any("cache_hits_fell" in report.flags for report in bot.reports)


def test_a_quiet_chat_raises_no_flag():
    bot = agent(replies=billing())
    for _ in range(6):
        bot.say("Next?")
    assert text_of(bot.prompt).count("Next?") == 6
    assert [report.flags for report in bot.reports] == [()] * 6


def test_an_async_callback_is_refused_since_it_would_never_run():
    async def note(report):
        pass

    with pytest.raises(TypeError, match="plain function"):
        agent(on_report=note)
