"""The node remembers the last prompt. A message that is edited in place must not fool it."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from langgraph_ctx import ContextNode, count_tokens
from tests.support.graphs import MODEL, chat, filler, fitted, ids, text_of, tool_round

BUDGET = 1000


def new_content(messages):
    messages[1].content = filler(2000)


def new_block(messages):
    messages[1].content.append({"type": "text", "text": filler(2000)})


def new_text_in_a_block(messages):
    messages[1].content[0]["text"] = filler(2000)


def new_argument(messages):
    messages[2].tool_calls[0]["args"]["notes"].append(filler(2000))


def new_reasoning(messages):
    messages[-1].additional_kwargs["reasoning_content"] = filler(2000)


def opening():
    return [
        HumanMessage("Check the racks.", id="ask"),
        AIMessage([{"type": "text", "text": "On my way."}], id="reply"),
        *tool_round("c1", "All is in place.", notes=["north side"]),
    ]


@pytest.mark.parametrize("model", [MODEL, "claude-sonnet-4-5", "gemini-2.5-pro"])
@pytest.mark.parametrize("first_seen", [4, 1])
@pytest.mark.parametrize(
    "edit", [new_content, new_block, new_text_in_a_block, new_argument, new_reasoning]
)
def test_a_message_that_grew_in_place_is_counted_again(model, first_seen, edit):
    node, messages = ContextNode(model, max_input_tokens=BUDGET), opening()
    _, memo = fitted(node, messages[:first_seen])
    messages += chat(1, tokens=10)
    _, memo = fitted(node, messages, memo)

    edit(messages)
    prompt, _ = fitted(node, [*messages, HumanMessage("And now?", id="next")], memo)

    assert count_tokens(prompt, model=model) <= BUDGET
    assert ids(prompt)[-1] == "next"


def test_an_edit_after_a_compaction_is_counted_too():
    node = ContextNode(MODEL, max_input_tokens=BUDGET)
    prompt, memo = fitted(node, chat(20))
    assert len(prompt) < 40

    prompt[-1].content = filler(2000)
    prompt, _ = fitted(node, prompt + chat(1, start=20), memo)

    assert count_tokens(prompt, model=MODEL) <= BUDGET


@pytest.mark.parametrize("edit", [new_content, new_block, new_text_in_a_block])
def test_an_edit_to_an_object_that_left_the_state_stays_out_of_the_prompt(edit):
    node, old = ContextNode(MODEL, max_input_tokens=BUDGET), opening()
    _, memo = fitted(node, old)
    edit(old)

    stray = HumanMessage("Go on.", id="next"), tool_round("c2", "Never asked for.")[1]
    prompt, _ = fitted(node, [*opening(), *stray], memo)
    oversize, _ = fitted(node, [*prompt, *tool_round("c3", "Row. " * 2000)], memo)

    assert "The crew checked" not in text_of(prompt + oversize)
    assert "On my way." in text_of(prompt)
