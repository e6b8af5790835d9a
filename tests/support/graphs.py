"""Small real graphs, and messages to feed them."""

from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from langgraph_ctx import ContextNode, ContextState, TranscriptSaver
from langgraph_ctx.testing import ScriptedModel

MODEL = "gpt-4.1"
SYSTEM = "You help the staff of a freight depot."


def thread(name="t", **settings):
    return {"configurable": {"thread_id": name, **settings}}


def filler(tokens):
    return "The crew checked the racks again. " * (tokens // 7)


def chat(turns, tokens=100, start=0):
    """Turns of a question and a long answer, with the ids u0, a0, u1 and so on."""
    return [
        message
        for n in range(start, start + turns)
        for message in (
            HumanMessage(f"How does aisle {n} look?", id=f"u{n}"),
            AIMessage(f"Aisle {n}: {filler(tokens)}", id=f"a{n}"),
        )
    ]


def calling(call_id, name="lookup", **args):
    return AIMessage(
        "", id=f"ai-{call_id}", tool_calls=[{"id": call_id, "name": name, "args": args}]
    )


def tool_round(call_id, result, name="lookup", **args):
    answer = ToolMessage(result, id=f"result-{call_id}", tool_call_id=call_id, name=name)
    return [calling(call_id, name, **args), answer]


def text_of(messages):
    return "\n".join(str(message.text) for message in messages)


def ids(messages):
    return [message.id for message in messages]


def fitted(node, messages, memo=None):
    """The prompt and the memo after one call of the node, outside any graph."""
    update = node.invoke({"messages": messages, "context_memo": memo})
    prompt = update["messages"].value if "messages" in update else list(messages)
    return prompt, update["context_memo"]


@dataclass
class Agent:
    graph: Any
    node: ContextNode
    model: ScriptedModel
    saver: Any
    reports: list = field(default_factory=list)

    def say(self, message, config=None, **options):
        messages = message if isinstance(message, list) else [message]
        state = options.pop("state", {})
        return self.graph.invoke({"messages": messages, **state}, config or thread(), **options)

    @property
    def prompt(self):
        return self.model.prompts[-1]


def agent(
    budget=1000,
    *,
    replies=None,
    tools=(),
    saver=None,
    schema=None,
    store=None,
    model=MODEL,
    **options,
):
    """The graph of the README: the node, a scripted model, and tools that lead back to the node."""
    reports = []
    in_place = options.get("in_place", True)
    schema = schema or (MessagesState if in_place else ContextState)
    llm = ScriptedModel(replies=replies or [filler(100)])
    options.setdefault("on_report", reports.append)
    node = ContextNode(model, max_input_tokens=budget, system=SYSTEM, tools=tools, **options)

    def call_model(state):
        messages = state["messages"] if in_place else node.view(state)
        return {"messages": [llm.invoke([SystemMessage(SYSTEM), *messages])]}

    builder = StateGraph(schema)
    builder.add_node("context", node)
    builder.add_node("llm", call_model, error_handler=node.on_overflow)
    builder.add_edge(START, "context")
    builder.add_edge("context", "llm")
    if tools:
        builder.add_node("tools", ToolNode(tools))
        builder.add_conditional_edges("llm", tools_condition)
        builder.add_edge("tools", "context")
    saver = TranscriptSaver(InMemorySaver(), store=store) if saver is None else saver
    return Agent(builder.compile(checkpointer=saver, store=store), node, llm, saver, reports)
