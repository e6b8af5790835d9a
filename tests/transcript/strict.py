"""Run as a script, since LangGraph reads LANGGRAPH_STRICT_MSGPACK when it is imported."""

import asyncio
import sys
from dataclasses import dataclass

import pytest
from langgraph.graph import MessagesState

from langgraph_ctx import TranscriptError
from tests.support.graphs import thread
from tests.transcript.chats import depot, question, talk, turns
from tests.transcript.databases import Database
from tests.transcript.test_conformance import assert_passed, results, through_sync_methods


@dataclass
class Crate:
    kilos: int


class State(MessagesState):
    crate: Crate


def main(database):
    chat = depot(database.saver(), schema=State)
    chat.say(question(0), state={"crate": Crate(41)})
    talk(chat, range(1, 6))
    talk(chat, range(6, 11), durability="exit")
    assert chat.saver.transcript(thread()) == turns(11)
    with pytest.raises(TranscriptError, match=r"__main__\.Crate.*graph\.checkpointer"):
        chat.saver.forget(thread(), ["u0", "a0"])
    chat.graph.checkpointer.forget(thread(), ["u0", "a0"])
    assert chat.say(question(11))["crate"] == Crate(41)
    assert_passed(asyncio.run(results(through_sync_methods(chat.graph.checkpointer))))


if __name__ == "__main__":
    with Database(*sys.argv[1:]) as opened:
        main(opened)
