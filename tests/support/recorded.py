"""Feeds a recorded conversation to the node step by step, and judges each prompt."""

from dataclasses import dataclass, field

from langchain_core.messages import SystemMessage
from langgraph.graph import START, MessagesState, StateGraph

from benchmarks.checker import check
from langgraph_ctx import ContextNode
from tests.support.graphs import fitted, thread

# A request within the node's safety margin of the budget may be clipped.
MARGIN = 0.08
# The checker counts with o200k, and the node expects Gemini to bill about this much more.
GEMINI_EXCESS = 0.065


@dataclass
class Replayed:
    config: dict
    prompts: list = field(default_factory=list)
    faults: list = field(default_factory=list)


def replayed(conversation, saver):
    """In a graph with this saver, or with None by calling the node alone."""
    reports, run = [], Replayed(thread(conversation.id))
    node = ContextNode(
        conversation.model,
        max_input_tokens=conversation.budget,
        system=conversation.system,
        tools=conversation.tools,
        on_report=reports.append,
    )
    builder = StateGraph(MessagesState).add_node("context", node).add_edge(START, "context")
    graph = builder.compile(saver)
    messages, memo, delivered = [], None, 0
    for step in conversation.steps():
        new, delivered = conversation.messages[delivered:step], step
        if saver:
            messages = graph.invoke({"messages": new}, run.config)["messages"]
        else:
            messages, memo = fitted(node, messages + new, memo)
        prompt = [SystemMessage(conversation.system), *messages]
        run.faults += check(
            prompt,
            conversation.history(step),
            budget=conversation.budget,
            tools=conversation.tools,
            previous=run.prompts[-1] if run.prompts else (),
            reported=reports[-1].compacted,
            margin=MARGIN + GEMINI_EXCESS * conversation.model.startswith("gemini"),
        )
        run.prompts.append(prompt)
    return run
