import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from benchmarks.checker import check, tokens


def calling(*ids, arguments=None):
    calls = [{"id": id, "name": "look", "args": arguments or {}} for id in ids]
    return AIMessage("", tool_calls=calls, id="calls-" + "".join(ids))


def result(id):
    return ToolMessage("found", tool_call_id=id, id=f"result-{id}")


def rewritten(message, content):
    return message.model_copy(update={"content": content})


def kinds(prompt, history=None, budget=1_000, **options):
    return {fault.kind for fault in check(prompt, history or HISTORY, budget=budget, **options)}


SYSTEM = SystemMessage("Be brief.")
REQUEST = HumanMessage("Where is order W123?", id="request")
OLD = [calling("a"), result("a")]
NEWEST = [calling("b", "c"), result("b"), result("c")]
HISTORY = [SYSTEM, REQUEST, *OLD, *NEWEST]
LONG = HumanMessage(" ".join(f"word{n}" for n in range(400)), id="long")


def test_the_whole_history_and_a_clean_cut_pass():
    assert kinds(HISTORY) == kinds([SYSTEM, REQUEST, *NEWEST]) == set()


def test_one_token_too_many_is_over_budget():
    assert kinds(HISTORY, budget=tokens(HISTORY)) == set()
    assert kinds(HISTORY, budget=tokens(HISTORY) - 1) == {"budget"}


def test_tool_schemas_and_call_arguments_count():
    assert kinds(HISTORY, budget=tokens(HISTORY), tools=[{"name": "look"}]) == {"budget"}
    assert tokens([calling("a", arguments={"text": LONG.text})]) > 400


@pytest.mark.parametrize("text", [" " * 1_000_000, "<|endoftext|>"], ids=["spaces", "special"])
def test_text_that_breaks_tiktoken_is_counted(text):
    assert tokens([HumanMessage(text)]) > tokens([HumanMessage("")])


@pytest.mark.parametrize(
    "middle",
    [
        [calling("a")],
        [result("a")],
        [*OLD, result("a")],
        [calling("a"), AIMessage("Wait."), result("a")],
        [calling("a", "a"), result("a")],
        [AIMessage("", invalid_tool_calls=[{"id": "a", "name": "look", "args": "{"}])],
    ],
    ids=["unanswered", "stray", "doubled", "separated", "same id", "unparseable"],
)
def test_broken_pairs_are_found(middle):
    assert kinds([SYSTEM, REQUEST, *middle, *NEWEST]) == {"pairs"}


def test_a_call_left_open_at_the_end_is_found():
    assert kinds(HISTORY[:-1], HISTORY[:-1]) == {"pairs"}


def test_a_call_id_may_be_reused_by_a_later_group():
    assert kinds([SYSTEM, REQUEST, *OLD, *OLD, *NEWEST]) == set()


@pytest.mark.parametrize("start", [[], [SystemMessage("Be.")], [HumanMessage(SYSTEM.content)]])
def test_a_lost_or_changed_system_message_is_found(start):
    assert kinds([*start, *HISTORY[1:]]) == {"system"}


@pytest.mark.parametrize(
    "stand_in",
    [[], [rewritten(REQUEST, "Where?")], [HumanMessage(REQUEST.content, id="earlier")]],
)
def test_a_lost_or_changed_request_is_found(stand_in):
    assert kinds([SYSTEM, *stand_in, *NEWEST]) == {"request"}


def test_only_a_request_that_cannot_fit_may_lose_its_middle():
    history = [SYSTEM, LONG]
    prompt = [SYSTEM, rewritten(LONG, f"{LONG.text[:50]} [cut] {LONG.text[-50:]}")]
    assert kinds(prompt, history, budget=tokens(history) - 1) == set()
    assert kinds(prompt, history, budget=tokens(history)) == {"request"}
    assert kinds(prompt, history, budget=tokens(history), margin=0.1) == set()


@pytest.mark.parametrize("kept", [slice(None, 100), slice(-100, None)])
def test_a_shortened_request_must_keep_both_ends(kept):
    prompt = [SYSTEM, rewritten(LONG, LONG.text[kept])]
    assert kinds(prompt, [SYSTEM, LONG], budget=200) == {"request"}


def test_a_lost_newest_group_is_found():
    assert kinds([SYSTEM, REQUEST, *OLD]) == {"newest"}


def test_the_newest_result_may_be_clipped_but_not_made_up():
    assert kinds([*HISTORY[:-1], rewritten(result("c"), "fou [cut]")]) == set()
    assert kinds([*HISTORY[:-1], ToolMessage("No result.", tool_call_id="c")]) == {"newest"}


def test_a_stray_newest_result_may_be_dropped():
    assert kinds(HISTORY, [*HISTORY, result("z")]) == set()


@pytest.mark.parametrize(
    "middle",
    [
        [],
        [calling("a"), rewritten(result("a"), "[cleared]")],
        [calling("a", arguments={"n": 1}), result("a")],
    ],
    ids=["dropped", "masked", "other arguments"],
)
def test_a_changed_prefix_must_be_reported(middle):
    previous, prompt = [SYSTEM, REQUEST, *OLD], [SYSTEM, REQUEST, *middle, *NEWEST]
    assert kinds(HISTORY, previous=previous) == set()
    assert kinds(prompt, previous=previous) == {"prefix"}
    assert kinds(prompt, previous=previous, reported=True) == set()
