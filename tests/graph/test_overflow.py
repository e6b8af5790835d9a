"""`on_overflow` as the error handler of a plain graph's model node."""

import pytest
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver

from benchmarks.checker import check, tokens
from langgraph_ctx import BudgetExceeded, TranscriptSaver
from tests.support.graphs import agent, chat, filler, ids, thread

HISTORY = [*chat(40), HumanMessage("Which dock is free?", id="ask")]
both_modes = pytest.mark.parametrize("in_place", [True, False])


class Window:
    """A model that refuses a prompt over its size."""

    def __init__(self, size, words=None):
        self.size, self.words, self.refused = size, words, 0

    def __call__(self, prompt):
        if tokens(prompt) <= self.size:
            return filler(100)
        self.refused += 1
        if self.words:
            return RuntimeError(self.words % {"sent": tokens(prompt), "window": self.size})
        return ContextOverflowError("Too long.")


@both_modes
def test_an_overflow_is_retried_with_less_and_loses_nothing(in_place):
    bot = agent(8000, replies=Window(3000), in_place=in_place)
    assert bot.say(HISTORY)["messages"][-1].type == "ai"
    assert len(bot.model.prompts) == 2
    assert check(bot.prompt, HISTORY, budget=3000) == []
    assert ids(bot.saver.transcript(thread()))[:-1] == ids(HISTORY)


@pytest.mark.parametrize("mode", ["values", "messages"])
async def test_and_in_an_async_stream(mode):
    bot = agent(8000, replies=Window(3000))
    events = [e async for e in bot.graph.astream({"messages": HISTORY}, thread(), stream_mode=mode)]
    last = events[-1]["messages"][-1] if mode == "values" else events[-1][0]
    assert last.text == filler(100)


@both_modes
def test_the_thread_remembers_the_lower_limit_and_others_do_not(in_place):
    window = Window(3500)
    bot = agent(8000, replies=window, in_place=in_place)
    bot.say(HISTORY)
    for n in range(40):
        bot.say(f"And dock {n}?")
    assert window.refused == 1
    bot.say(HISTORY, thread("other"))
    assert window.refused == 2


@pytest.mark.parametrize(
    "words",
    [
        "maximum context length is %(window)d tokens. However, you requested %(sent)d tokens",
        "maximum context length is %(window)d tokens. Your request has %(sent)d input tokens",
        "prompt is too long: %(sent)d tokens > %(window)d maximum",
        "input length and `max_tokens` exceed context limit: %(sent)d + 20 > %(window)d, decrease",
    ],
)
def test_figures_in_the_refusal_make_one_retry_enough(words):
    window = Window(500, words)
    agent(8000, replies=window).say(HISTORY)
    assert window.refused == 1


@both_modes
def test_retries_are_bounded_and_each_sends_less(in_place):
    bot = agent(80_000, replies=Window(0), in_place=in_place)
    with pytest.raises(ContextOverflowError, match="Too long"):
        bot.say([*chat(400), HISTORY[-1]])
    sizes = [tokens(prompt) for prompt in bot.model.prompts]
    assert len(sizes) == 4
    assert sizes == sorted(set(sizes), reverse=True)


@both_modes
def test_a_limit_that_never_helped_does_not_starve_the_next_request(in_place):
    window = Window(0)
    bot = agent(8000, replies=window, in_place=in_place)
    with pytest.raises(BudgetExceeded) as caught:
        bot.say("Hello.")
    assert "refused a prompt of this thread as too long" in caught.value.__notes__[0]
    window.size = 8000
    bot.say(filler(2000))
    assert bot.prompt[-1].text == filler(2000)


@pytest.mark.parametrize(
    "words",
    [
        "ValidationException: Input is too long for requested model.",
        "input length and `max_tokens` exceed context limit",
        "the request exceeds the available context size, try increasing it",
    ],
)
def test_a_refusal_is_known_by_its_words(words):
    bot = agent(8000, replies=Window(3000, words))
    assert bot.say(HISTORY)["messages"][-1].text == filler(100)


def test_llama_cpps_refusal_is_read_from_the_body_that_the_sdk_does_not_print():
    def reply(prompt):
        error = RuntimeError("Error code: 400")
        figures = {"n_prompt_tokens": tokens(prompt), "n_ctx": 500}
        error.body = {"type": "exceed_context_size_error", **figures}
        return error if tokens(prompt) > 500 else "Dock 4."

    bot = agent(8000, replies=reply)
    assert bot.say(HISTORY)["messages"][-1].text == "Dock 4."
    assert len(bot.model.prompts) == 2


class Picky(Exception):
    def __init__(self, *, status):
        super().__init__(f"Status {status}.")
        self.status = status


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("error", [Picky(status=503), ConnectionResetError(104, "Reset")], ids=repr)
@both_modes
def test_another_error_is_raised_and_the_run_resumes_to_an_answer(in_place, error, durability):
    replies = iter([error, error, "Dock 4."])
    with SqliteSaver.from_conn_string(":memory:") as inner:
        saver = TranscriptSaver(inner)
        bot = agent(replies=lambda _: next(replies), in_place=in_place, saver=saver)
        for given in ({"messages": HISTORY}, None):
            with pytest.raises(type(error)) as caught:
                bot.graph.invoke(given, thread(), durability=durability)
            assert str(caught.value) == str(error)
            assert getattr(caught.value, "status", 503) == 503
        bot.graph.invoke(None, thread(), durability=durability)
        assert [m.text for m in saver.transcript(thread())] == [
            *(m.text for m in HISTORY),
            "Dock 4.",
        ]
    assert bot.model.prompts == [bot.prompt] * 3
