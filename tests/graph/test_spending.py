import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_ctx import BudgetExceeded, Policy, Source, ThreadBudgetExceeded, TranscriptSaver
from langgraph_ctx.testing import ScriptedModel
from tests.support.graphs import agent, calling, chat, filler, thread


def costing(tokens, text="OK."):
    """A reply whose bill is all output, so that it teaches the estimate nothing."""
    usage = {"input_tokens": 0, "output_tokens": tokens, "total_tokens": tokens}
    return AIMessage(text, usage_metadata=usage)


def spent(bot):
    return [report.thread_tokens for report in bot.reports]


@pytest.mark.parametrize("in_place", [True, False])
def test_the_cap_holds_across_restarts_and_raising_it_lets_the_thread_go_on(tmp_path, in_place):
    def restarted(cap, turn, config=None):
        with SqliteSaver.from_conn_string(str(tmp_path / "db")) as inner:
            saver, replies = TranscriptSaver(inner), [costing(400)]
            bot = agent(saver=saver, replies=replies, max_thread_tokens=cap, in_place=in_place)
            try:
                bot.graph.invoke(turn and {"messages": [turn]}, config or thread())
            except ThreadBudgetExceeded as error:
                assert bot.model.prompts == []
                return error
            return bot.reports[-1].thread_tokens, bot.prompt[-1].text

    assert [restarted(1000, turn) for turn in "abc"] == [(0, "a"), (400, "b"), (800, "c")]
    for turn in "d", None:
        error = restarted(1000, turn)
        assert isinstance(error, BudgetExceeded)
        assert error.parts["spent"] == 1200
        assert "max_thread_tokens=1,000" in str(error)
    assert restarted(1000, "a", thread("other")) == (0, "a")
    assert restarted(2000, None) == (1200, "d")


def test_compacting_what_invoke_returned_keeps_the_total():
    bot = agent(replies=[costing(400)])
    for turn in "abcd":
        bot.graph.update_state(thread(), bot.node.compact(bot.say(turn)))
    assert spent(bot)[::2] == [0, 400, 800, 1200]


def test_a_call_that_would_pass_the_cap_is_not_made():
    bot = agent(max_thread_tokens=500)
    with pytest.raises(ThreadBudgetExceeded):
        bot.say(filler(600))
    assert bot.model.prompts == []


async def test_the_cap_ends_a_tool_loop_that_never_would():
    @tool
    def lookup() -> str:
        """Weighs a crate."""
        return filler(100)

    bot = agent(
        tools=[lookup], replies=lambda _: calling(f"c{len(bot.reports)}"), max_thread_tokens=5000
    )
    with pytest.raises(ThreadBudgetExceeded) as raised:
        await bot.graph.ainvoke({"messages": ["Weigh them all."]}, thread())
    assert 4000 < sum(report.used for report in bot.reports) <= 5000
    assert raised.value.parts["spent"] > 4000


def test_the_summarizer_counts_and_compaction_forgets_nothing():
    summarizer = ScriptedModel(replies=[costing(70, "Aisles were checked.")])
    bot = agent(summarizer=summarizer, replies=[costing(400, filler(200))])
    for _ in range(12):
        bot.say("Next?")
    assert len(summarizer.prompts) > 1
    assert spent(bot)[-1] == 11 * 400 + 70 * len(summarizer.prompts)


def test_the_summarizer_is_not_called_past_the_cap():
    summarizer = ScriptedModel()
    bot = agent(summarizer=summarizer, max_thread_tokens=1500)
    with pytest.raises(ThreadBudgetExceeded):
        bot.say([*chat(20), HumanMessage("Next?")])
    assert summarizer.prompts == bot.model.prompts == []


@pytest.mark.parametrize("reply", [AIMessage("OK."), costing(0)], ids=["no usage", "zeros"])
def test_a_call_without_a_bill_counts_as_estimated(reply):
    bot = agent(replies=[reply])
    bot.say(filler(300))
    bot.say("Next?")
    assert 0 < spent(bot)[1] - bot.reports[0].used < 10


def test_replies_that_a_client_adds_cost_nothing():
    bot = agent(replies=[costing(400)])
    bot.say("Hi")
    bot.say([*chat(3), HumanMessage("Next?")])
    assert spent(bot) == [0, 400]


def test_an_adopted_thread_starts_from_the_bills_in_its_history():
    bot = agent()
    bot.say([HumanMessage("Hi"), costing(300), HumanMessage("And?"), costing(400), "Next?"])
    assert spent(bot) == [700]


def test_a_fork_counts_its_own_branch():
    bot = agent(replies=[costing(400)])
    bot.say("One")
    fork = bot.graph.get_state(thread()).config
    bot.say("Two")
    bot.say("Three")
    bot.say("Two again", fork)
    assert spent(bot) == [0, 400, 800, 400]


@pytest.mark.parametrize("turns", [3, 4, 5])
def test_a_summary_made_in_the_background_does_not_lift_the_cap(turns):
    replies = [costing(400, filler(200))] * turns + [costing(9000, filler(200))]
    policy = Policy(background=True)
    bot = agent(replies=replies, summarizer=ScriptedModel(), policy=policy, max_thread_tokens=8000)
    for _ in replies:
        bot.say("Next?")
    with pytest.raises(ThreadBudgetExceeded):
        bot.say("Next?")


def test_no_source_is_read_past_the_cap():
    reads = []
    source = Source("account", max_tokens=50, read=reads.append)
    bot = agent(replies=[costing(600)], sources=[source], max_thread_tokens=500)
    bot.say("Hi")
    with pytest.raises(ThreadBudgetExceeded):
        bot.say("Next?")
    assert len(reads) == 1
