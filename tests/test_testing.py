import pytest
from langchain_core.messages import HumanMessage

from benchmarks.checker import check
from langgraph_ctx import ContextNode
from langgraph_ctx.testing import ScriptedModel, check_prompt, hard_conversations
from tests.support.graphs import MODEL, chat, fitted, tool_round

LIMITS = {"model": MODEL, "max_input_tokens": 2000}
HARD = hard_conversations(2000)


@pytest.mark.parametrize("name", HARD)
def test_the_node_passes_each_hard_conversation(name):
    prompt, _ = fitted(ContextNode(MODEL, max_input_tokens=2000), HARD[name])
    check_prompt(prompt, HARD[name], **LIMITS)
    assert check(prompt, HARD[name], budget=2000) == []


@pytest.mark.parametrize("name", HARD)
def test_each_hard_conversation_fails_the_check_as_it_stands(name):
    with pytest.raises(AssertionError, match="breaks the guarantee"):
        check_prompt(HARD[name], HARD[name], **LIMITS)


def test_the_check_names_a_lost_request_and_a_changed_prefix():
    history = [HumanMessage("Weigh it."), *tool_round("c", "41 kg")]
    with pytest.raises(AssertionError, match=r"lacks the user message 'Weigh it.'.*previous"):
        check_prompt(history[1:], history, previous=chat(1), **LIMITS)


@pytest.mark.parametrize("named", [True, False])
def test_an_older_call_to_the_same_tool_does_not_pass_for_the_newest(named):
    history = [m if named else m.model_copy(update={"id": None}) for m in HARD["long_tool_loop"]]
    check_prompt([history[0], *history[-2:]], history, **LIMITS)
    with pytest.raises(AssertionError, match="lacks the assistant message"):
        check_prompt(history[:3], history, **LIMITS)


def test_an_older_request_in_the_same_words_does_not_pass_for_the_latest():
    history = [HumanMessage("Yes.", id="first"), *chat(1), HumanMessage("Yes.", id="second")]
    with pytest.raises(AssertionError, match="lacks the user message"):
        check_prompt(history[:-1], history, **LIMITS)


def test_a_bare_text_is_one_reply():
    assert ScriptedModel(replies="Hello.").invoke("a").text == "Hello."


def test_the_scripted_model_follows_its_script_and_repeats_the_end():
    model = ScriptedModel(replies=["One.", TimeoutError(), "Last."])
    assert model.invoke("a").text == "One."
    with pytest.raises(TimeoutError):
        model.invoke("b")
    assert [model.invoke(text).text for text in "cd"] == ["Last.", "Last."]
    assert [prompt[0].text for prompt in model.prompts] == list("abcd")
