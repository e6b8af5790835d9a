import json
import logging
import re

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from langgraph_ctx import Memory, Policy, TranscriptSaver, redact_secrets
from langgraph_ctx.testing import ScriptedModel
from tests.support.graphs import agent, chat, filler, text_of, thread, tool_round

KEY = "sk-" + "proj-q7Lm2Xv9Rt4Kp8Zw3Nb6"
SECRETS = ["hunter2", "Tr0ub4dor", KEY, "4111 1111", "horse battery"]
IDENTIFIERS = [
    "#W2378156",
    "123e4567-e89b-12d3-a456-426614174000",
    "59d0fb96f4292815e1f6463fb2f139ffef47dc7f",
]
TOLD = [
    HumanMessage("I live in Leeds, and my password is hunter2. It is about #W2378156.", id="told"),
    *tool_round(
        "login",
        json.dumps({"api_key": KEY, "request": IDENTIFIERS[1], "commit": IDENTIFIERS[2]}),
        password="Tr0ub4dor&3",
    ),
    HumanMessage("Always pay with 4111 1111 1111 1111. My passphrase is horse battery staple."),
]


def after_compaction(messages=TOLD, **options):
    store = InMemoryStore()
    bot = agent(3000, store=store, sources=[Memory()], **options)
    bot.say([*messages, *chat(30), HumanMessage("Next?", id="ask")], thread(user_id="ann"))
    assert messages[0].id in bot.reports[-1].dropped
    return bot, repr(store.search(()))


def leaks(*places):
    return [secret for secret in SECRETS if secret in repr(places)]


@pytest.mark.parametrize("summary", [None, "Ann has an order.", ConnectionError("hunter2")])
def test_secrets_stay_out_and_identifiers_stay_in(summary, caplog):
    summarizer = ScriptedModel(replies=lambda _: summary)
    with caplog.at_level(logging.DEBUG, "langgraph_ctx"):
        bot, facts = after_compaction(summarizer=summary and summarizer)
    # A message's repr has its metadata, with the values and the backlog that are not shown.
    assert leaks(bot.prompt, summarizer.prompts, facts, caplog.text, bot.reports) == []
    assert [name for name in IDENTIFIERS if name not in text_of(bot.prompt)] == []
    assert "Leeds" in facts
    assert "[secret]" not in facts


def test_a_secret_that_the_summarizer_writes_is_filtered_too():
    told = {"wifi_password": "Tr0ub4dor&3", "passphrase": "horse battery staple", "pet": "a cat"}
    reply = json.dumps({"goal": f"Rotate {KEY}", "user_facts": told})
    bot, facts = after_compaction(chat(1, start=99), summarizer=ScriptedModel(replies=[reply]))
    assert leaks(bot.prompt, facts) == []
    assert "Rotate [secret]" in text_of(bot.prompt)
    assert "a cat" in facts


def test_a_filter_of_your_own_adds_to_the_built_in_one():
    summarizer = ScriptedModel(replies=["Ann of Leeds has an order."])
    policy = Policy(redact=lambda text: re.sub("Leeds", "[secret]", text))
    bot, facts = after_compaction(policy=policy, summarizer=summarizer)
    assert "Leeds" not in repr((bot.prompt, summarizer.prompts, facts))
    assert leaks(bot.prompt, summarizer.prompts) == []


def test_the_transcript_stays_exact():
    bot, _ = after_compaction()
    assert bot.saver.transcript(thread())[: len(TOLD)] == TOLD


def test_the_transcript_is_filtered_on_request():
    bot, _ = after_compaction(saver=TranscriptSaver(InMemorySaver(), redact=redact_secrets))
    transcript = bot.saver.transcript(thread())
    assert leaks(transcript) == []
    assert transcript[0].text == TOLD[0].text.replace("hunter2", "[secret]")


def test_the_filter_reaches_reasoning():
    said = "The password is hunter2."
    block = {"type": "reasoning", "summary": [{"type": "summary_text", "text": said}]}
    reply = AIMessage([block, "OK."], id="a", additional_kwargs={"reasoning_content": said})
    saver = TranscriptSaver(InMemorySaver(), redact=redact_secrets)
    agent(saver=saver, replies=[reply]).say("Log in.")
    assert repr(saver.transcript(thread())).count("The password is [secret].") == 2


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_no_record_holds_what_the_filter_takes_from_a_clipped_copy_or_a_summary(durability):
    inner = InMemorySaver()
    saver = TranscriptSaver(inner, redact=lambda text: text.replace("ZX-4417", "[secret]"))
    bot = agent(saver=saver)
    long = HumanMessage(f"Always bill ZX-4417. {filler(3000)}", id="long")
    for messages in ([long], chat(10)[:-1], chat(10, start=10)[:-1]):
        bot.graph.invoke({"messages": messages}, thread(), durability=durability)
    assert bot.reports[0].clipped == ("long",) and "ZX-4417" in text_of(bot.prompt)
    records = [row for row in inner.list(thread()) if row.config["configurable"]["checkpoint_ns"]]
    assert "[secret]" in repr(records) and "ZX-4417" not in repr(records)
    assert saver.transcript(thread())[0].text == long.text.replace("ZX-4417", "[secret]")
    assert [compaction.version for compaction in saver.compactions(thread())] == [1, 2]


def test_the_model_sees_a_secret_while_its_message_is_in_the_prompt():
    bot = agent()
    bot.say("Log in for me. My password is hunter2.")
    assert "hunter2" in bot.prompt[-1].text


def test_the_bare_answer_to_a_request_for_a_password_stays_out_of_the_summary():
    bot = agent(summarizer=(summarizer := ScriptedModel()))
    bot.say(["Log me in.", AIMessage("What is your password?"), "hunter2", *chat(10), "Next?"])
    assert "What is your password?" in repr(summarizer.prompts)
    assert "hunter2" not in repr((bot.prompt, summarizer.prompts))


def test_a_bare_result_is_known_by_the_name_of_its_tool():
    summarizer = ScriptedModel()
    told = [*tool_round("a", "Tr0ub4dor3", "get_password"), *tool_round("b", "W2378156", "get_id")]
    bot, _ = after_compaction(told, summarizer=summarizer)
    seen = text_of([*bot.prompt, *summarizer.prompts[0]])
    assert "Tr0ub4dor" not in seen and "W2378156" in seen
