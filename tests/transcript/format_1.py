"""Three stored threads in format version 1: python -m tests.transcript.format_1

Write them again only while that format is unreleased. A later format gets files of its own.
"""

import sqlite3
from pathlib import Path

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_ctx import ContextState, TranscriptSaver
from langgraph_ctx.history.marks import FORMAT
from langgraph_ctx.testing import ScriptedModel
from tests.support.graphs import agent, thread

DUMP = Path(__file__).with_suffix(".sql")
THREADS = {"plain": {}, "delta": {"schema": ContextState}, "view": {"in_place": False}}
TURNS = 10
FORGOTTEN = "u1"
SUMMARY = "The user is tracing pallets."


def turn(n):
    checks = "1, 2, 3, 4, 5, 6, 7, 8, 9; " * 4
    return [
        HumanMessage(f"Where is pallet PL-{n}-4?", id=f"u{n}"),
        AIMessage(f"At dock DK-{n}-8. Straps checked: {checks}", id=f"a{n}"),
    ]


def take_turns(saver, name, numbers):
    summarizer, replies = ScriptedModel(replies=[SUMMARY]), [turn(n)[1] for n in numbers]
    chat = agent(700, saver=saver, replies=replies, summarizer=summarizer, **THREADS[name])
    for n in numbers:
        chat.say(turn(n)[0], thread(name), durability="sync" if n < TURNS // 2 + 1 else "exit")
    return chat


if __name__ == "__main__":
    assert FORMAT == 1
    connection = sqlite3.connect(":memory:", check_same_thread=False)
    saver = TranscriptSaver(SqliteSaver(connection))
    for name in THREADS:
        take_turns(saver, name, range(3))
        saver.forget(thread(name), [FORGOTTEN])
        take_turns(saver, name, range(3, TURNS))
    saver.prune(list(THREADS))
    DUMP.write_text("\n".join(connection.iterdump()) + "\n")
