"""A process that takes turns on a thread: python -m tests.transcript.writer KIND WHERE

It reads commands, and prints the number of each turn once the graph has returned from it:
  turn THREAD SCHEMA DURABILITY N    takes turn N
  kill THREAD SCHEMA DURABILITY N S  forks a writer that starts at turn N, and kills it S seconds
                                     after it has connected
"""

import os
import signal
import sys
import time
import traceback
from itertools import count

from langgraph.graph import MessagesState

from langgraph_ctx import ContextState
from tests.support.graphs import thread
from tests.transcript.chats import depot, talk
from tests.transcript.databases import Database

SCHEMAS = {"plain": MessagesState, "delta": ContextState}


def killed(database, name, schema, durability, start, delay):
    ready, connected = os.pipe()
    if not (child := os.fork()):  # A fork spares each of many writers the imports.
        try:
            chat = depot(database.saver(), schema=SCHEMAS[schema])
            os.write(connected, b".")
            for n in count(int(start)):
                talk(chat, [n], thread(name), durability=durability)
                os.write(1, b"%d " % n)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    os.close(connected)
    os.read(ready, 1)
    os.close(ready)
    time.sleep(float(delay))
    os.kill(child, signal.SIGKILL)
    _, status = os.waitpid(child, 0)
    print("" if os.WIFSIGNALED(status) else "failed", flush=True)


def main():
    talk(depot(None), 6)  # Loads what the first turns would.
    database, saver = Database(*sys.argv[1:]), None
    for command, *arguments in map(str.split, sys.stdin):
        if command == "kill":
            killed(database, *arguments)
        else:
            name, schema, durability, n = arguments
            saver = saver or database.saver()
            talk(
                depot(saver, schema=SCHEMAS[schema]), [int(n)], thread(name), durability=durability
            )
            print(n, flush=True)


if __name__ == "__main__":
    main()
