"""Keep every LangGraph prompt inside the model's window, and the whole transcript beside it."""

from langgraph_ctx.compaction.policy import Policy
from langgraph_ctx.compaction.report import Report
from langgraph_ctx.errors import (
    BudgetExceeded,
    ContextWarning,
    ThreadBudgetExceeded,
    TranscriptError,
)
from langgraph_ctx.graph.node import ContextNode
from langgraph_ctx.graph.recall import recall_tool
from langgraph_ctx.graph.state import ContextState
from langgraph_ctx.redaction import redact_secrets
from langgraph_ctx.sources.memory import Memory
from langgraph_ctx.sources.source import Source
from langgraph_ctx.tokens.counter import count_tokens
from langgraph_ctx.transcript.saver import TranscriptSaver

__all__ = [
    "BudgetExceeded",
    "ContextNode",
    "ContextState",
    "ContextWarning",
    "Memory",
    "Policy",
    "Report",
    "Source",
    "ThreadBudgetExceeded",
    "TranscriptError",
    "TranscriptSaver",
    "count_tokens",
    "recall_tool",
    "redact_secrets",
]
