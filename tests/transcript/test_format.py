"""What an earlier release stored still opens."""

import sqlite3
from contextlib import closing

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_ctx import TranscriptSaver
from tests.support.graphs import text_of, thread
from tests.transcript.format_1 import DUMP, FORGOTTEN, SUMMARY, THREADS, TURNS, take_turns, turn


def originals(turns):
    return [message for n in range(turns) for message in turn(n) if message.id != FORGOTTEN]


@pytest.mark.parametrize("name", THREADS)
def test_a_thread_of_format_1_opens_whole_and_goes_on(name):
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
        connection.executescript(DUMP.read_text())
        saver, config = TranscriptSaver(SqliteSaver(connection)), thread(name)
        assert saver.transcript(config) == originals(TURNS)
        assert saver.search(config, "DK-2-8")[0].message == turn(2)[1]
        assert SUMMARY in text_of(saver.prompt(config))
        trail = saver.compactions(config)
        assert trail[0].messages[:3] == tuple(originals(2))

        take_turns(saver, name, range(TURNS, 2 * TURNS))
        assert saver.transcript(config) == originals(2 * TURNS)
        later = saver.compactions(config)
        assert later[: len(trail)] == trail
        assert later[len(trail)].version == trail[-1].version + 1
        saver.forget(config, ["u0"])
        assert saver.transcript(config) == originals(2 * TURNS)[1:]
