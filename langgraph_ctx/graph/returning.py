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

_USUAL_TAIL = 2  # A reply and the next request, tool results aside.


def without_resent(
    run: Run, key: str, state: Mapping[str, Any], messages: list[BaseMessage], memo: Memo
) -> Steps[list[BaseMessage]]:
    """A client that resends the whole chat gets the evicted part appended after the rest."""
    after = (at + 1 for at in reversed(range(len(messages))) if messages[at].id == memo.last)
    start = next(after, None) if memo.last else None
    tail = messages[start:] if start else []
    if run.keeper is None or run.nested or sum(m.type != "tool" for m in tail) <= _USUAL_TAIL:
        return messages
    branch = yield from run.transcript(run.keeper, key, state)
    archived = branch.index.places(map(id_of, tail))
    return messages[:start] + [message for message in tail if message.id not in archived]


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
