"""Takes out again the messages that had left the prompt, and have come back into the state."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_ctx.compaction.memo import Memo
from langgraph_ctx.compaction.notes import SUMMARY_ID
from langgraph_ctx.graph.runtime import Run
from langgraph_ctx.history.content import role_of
from langgraph_ctx.history.identity import id_of, reference
from langgraph_ctx.history.marks import kind_of, mark_of
from langgraph_ctx.steps import Steps
from langgraph_ctx.transcript.records import address

_USUAL_TAILS = ((), ("ai",), ("ai", "human"))  # A reply and the next request, tool results aside.


def without_resent(
    run: Run, key: str, state: Mapping[str, Any], messages: list[BaseMessage], memo: Memo
) -> Steps[list[BaseMessage]]:
    """A client that resends the whole chat gets the evicted part appended after the rest.

    So does the parent of a subgraph that has `checkpointer=True`.
    """
    after = (at + 1 for at in reversed(range(len(messages))) if messages[at].id == memo.last)
    start = next(after, None) if memo.last else None
    tail = messages[start:] if start else []
    namespace = run.lasting_namespace
    if run.keeper is None or namespace is None or _is_usual(tail, messages):
        return messages
    if namespace:
        saved = address(run.thread_id or "", namespace)
        branch = yield from run.keeper.live(saved, wait=False, key=key, values={key: messages})
    else:
        branch = yield from run.transcript(run.keeper, key, state)
    evicted = yield from branch.older(map(id_of, tail), than=memo.last)
    return messages[:start] + [message for message in tail if message.id not in evicted]


def _is_usual(tail: list[BaseMessage], messages: list[BaseMessage]) -> bool:
    """Saves reading the archive. After a failed call, what was resent can look like a turn."""
    if tuple(message.type for message in tail if message.type != "tool") not in _USUAL_TAILS:
        return False
    marks = (mark_of(message) for message in messages if message.id == SUMMARY_ID)
    evicted = {name for run in next(marks, {}).get("covers", ()) for name in run}
    return evicted.isdisjoint(map(id_of, tail))


def without_summarized(messages: list[BaseMessage]) -> list[BaseMessage]:
    """A subgraph's eviction does not shrink its parent, which only gains the summary."""
    at = next((at for at, message in enumerate(messages) if message.id == SUMMARY_ID), 0)
    ahead = [m for m in messages[:at] if role_of(m) != "system" and kind_of(m) != "source"]
    follows = mark_of(messages[at]).get("follows") if ahead else None
    if [reference(id_of(message)) for message in ahead] in ([], [follows]):
        return messages
    summary, rest = messages[at], [*messages[:at], *messages[at + 1 :]]
    kept = set(mark_of(summary)["kept"].split())
    ends = (at for at in reversed(range(len(rest))) if reference(id_of(rest[at])) in kept)
    end = next(ends, 0)
    older = [m for m in rest[:end] if reference(id_of(m)) in kept or role_of(m) == "system"]
    front = next((at for at, m in enumerate(older) if role_of(m) != "system"), len(older))
    front += bool(follows)
    return [*older[:front], summary, *older[front:], *rest[end:]]
