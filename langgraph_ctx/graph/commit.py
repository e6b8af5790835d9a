"""Replaces the messages of the state by the prompt, without losing an original."""

from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.types import Overwrite

from langgraph_ctx.compaction.memo import Memo
from langgraph_ctx.graph.runtime import Run
from langgraph_ctx.history.marks import altered, annotated, kind_of, mark_of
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
    unseen = run.nested or not run.saves_each_step
    if run.keeper and run.thread_id and unseen and loses_originals(before, after):
        name = yield from run.keeper.archive.stash(run.thread_id, before, memo.stash)
        old = {message.id: message for message in before}
        after = [
            annotated(m, stash=name) if kind_of(m) and old.get(m.id) != m else m for m in after
        ]
        if run.nested and after and not any(mark_of(m).get("stash") == name for m in after):
            # The parent may lack the memo, so a message has to carry the name.
            last = after[-1] if kind_of(after[-1]) else altered(after[-1], "repaired")
            after[-1] = annotated(last, stash=name)
        memo = replace(memo, stash=name)
    # Unlike message objects, an Overwrite does not show in stream_mode="messages".
    return (Overwrite(list(after)) if run.has_reducer(key) else list(after)), replace(
        memo, view=None
    )
