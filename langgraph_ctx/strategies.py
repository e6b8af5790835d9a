"""Ways to choose what leaves the prompt, for `Policy(strategies=[...])`."""

from langgraph_ctx.compaction.draft import Draft, Strategy
from langgraph_ctx.compaction.groups import Group
from langgraph_ctx.compaction.strategies.every import Every
from langgraph_ctx.compaction.strategies.mask import Mask
from langgraph_ctx.compaction.strategies.middle_out import MiddleOut
from langgraph_ctx.compaction.strategies.priority import Priority
from langgraph_ctx.compaction.strategies.relevant import Relevant
from langgraph_ctx.compaction.strategies.window import Window

__all__ = [
    "Draft",
    "Every",
    "Group",
    "Mask",
    "MiddleOut",
    "Priority",
    "Relevant",
    "Strategy",
    "Window",
]
