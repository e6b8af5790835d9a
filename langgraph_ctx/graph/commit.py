"""Replaces the messages of the state by the prompt, without losing an original."""

from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.types import Overwrite

from langgraph_ctx.compaction.memo import Memo
from langgraph_ctx.graph.runtime import Run
from langgraph_ctx.history.identity import id_of
from langgraph_ctx.history.marks import MADE, PLACED, altered, annotated, kind_of, mark_of
from langgraph_ctx.steps import Steps


def loses_originals(before: list[BaseMessage], after: list[BaseMessage]) -> bool:
    whole = {message.id for message in after if not kind_of(message)}
    return any(message.id not in whole and not kind_of(message) for message in before)


def commit(
    run: Run, key: str, before: list[BaseMessage], after: list[BaseMessage], memo: Memo
) -> Steps[tuple[Any, Memo]]:
    """The value to write to `key`, and the memo.

    Under durability="exit" no checkpoint holds `before`, and in a subgraph none of the parent's
    does. So it is stashed, and the memo and the marks of the changed messages name the stash.
    """
    memo, after = memo._replace(view=None), list(after)
    unseen = run.nested or not run.saves_each_step
    at_risk = loses_originals(before, after) or (run.nested and _loses_a_stash(before, after))
    if run.keeper and run.thread_id and unseen and at_risk:
        name = yield from run.keeper.archive.stash(run.thread_id, before, memo.stash)
        old = {message.id: message for message in before}
        after = [
            annotated(m, stash=name) if kind_of(m) and old.get(m.id) != m else m for m in after
        ]
        if run.nested and after:
            # The parent may lack the memo, and a parallel subgraph may overwrite the summary.
            last = after[-1] if kind_of(after[-1]) else altered(after[-1], "repaired")
            after[-1] = annotated(last, stash=name)
        memo = memo._replace(stash=name)
    if run.nested:
        carried = memo._replace(stash=None).dump()
        after = [annotated(m, memo=carried) if kind_of(m) in PLACED else m for m in after]
        run.hide(id_of(message) for message in after if kind_of(message) in MADE)
    # Unlike message objects, an Overwrite does not show in stream_mode="messages".
    return (Overwrite(after) if run.has_reducer(key) else after), memo


def carried_memo(messages: list[BaseMessage]) -> Memo:
    """A subgraph whose parent has no memo starts from the one that its messages carry."""
    memos = (Memo.load(mark_of(m).get("memo")) for m in messages if kind_of(m) in PLACED)
    return max(memos, key=lambda memo: (memo.spent, memo.size), default=Memo())


def _loses_a_stash(before: list[BaseMessage], after: list[BaseMessage]) -> bool:
    named = {(message.id, mark_of(message).get("stash")) for message in after}
    return any((name := mark_of(m).get("stash")) and (m.id, name) not in named for m in before)
