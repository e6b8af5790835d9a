from collections.abc import Callable
from dataclasses import dataclass

from langgraph_ctx.compaction.cues import is_small_talk, states_constraint, states_decision
from langgraph_ctx.compaction.draft import Draft
from langgraph_ctx.compaction.groups import Group, answered


def _rank(group: Group) -> float:
    if group.kind == "tools":
        return 1
    text = group.text
    if is_small_talk(text):
        return 0
    if group.kind == "user" and states_constraint(text):
        return 5
    if states_decision(text):
        return 4
    return 3 if group.kind == "user" else 2


@dataclass(frozen=True, kw_only=True)
class Priority:
    """Drops the least important first, and among equals the oldest."""

    rank: Callable[[Group], float] = _rank
    """Higher stays longer. By default: small talk, tool rounds, the assistant's words, the
    user's, decisions, constraints. The default reads English cue words."""

    def compact(self, draft: Draft) -> None:
        last = answered(draft.groups)
        draft.drop_in_order(sorted(draft.movable, key=lambda g: (g is last, self.rank(g))))
