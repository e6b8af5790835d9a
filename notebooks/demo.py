"""What the notebooks share: the choice of a model, and a way to print messages."""

import os
import textwrap

from langgraph_ctx.testing import ScriptedModel

MODEL = "gpt-4.1-mini"
LIVE = bool(os.environ.get("OPENAI_API_KEY"))
PLOT_STYLE = {
    "figure.dpi": 110,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def chat_model(script):
    """ChatOpenAI if there is a key. Otherwise `script`, a function of the prompt, replies."""
    if LIVE:
        from langchain_openai import ChatOpenAI

        print(f"Replies come from {MODEL}.")
        return ChatOpenAI(model=MODEL)
    print("OPENAI_API_KEY is not set, so the replies below are scripted.")
    return ScriptedModel(replies=script, model_name=MODEL)


def brief(message, width=88):
    """A message on one line."""
    calls = [
        f"{call['name']}({', '.join(map(str, call['args'].values()))})"
        for call in getattr(message, "tool_calls", ())
    ]
    text = " ".join((", ".join(calls) or message.text).split())
    line = f"{message.type:<6}{text}"
    return line if len(line) <= width else line[: width - 1] + "…"


def show(messages):
    for message in messages:
        print(brief(message))


def show_text(text):
    for line in text.splitlines():
        print(textwrap.fill(line, 96, subsequent_indent="    "))
