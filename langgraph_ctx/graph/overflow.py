"""Learns a lower limit when a provider refuses a prompt as too long."""

import re
from dataclasses import replace

from langchain_core.exceptions import ContextOverflowError

from langgraph_ctx.compaction.memo import Memo

RETRIES = 3
_STEP = 0.75
_PHRASES = (
    "exceed_context_size_error|context_length_exceeded|maximum context length|prompt is too long"
)


def lowered(memo: Memo, error: BaseException, fixed: int) -> Memo | None:
    """The memo for another try. None if this is no overflow, or the tries are used up."""
    text = str(error)
    if not isinstance(error, ContextOverflowError) and not re.search(_PHRASES, text):
        return None
    if memo.overflows >= RETRIES or not memo.estimate:
        return None
    limit = fixed + (memo.estimate - fixed) * _STEP
    sent, window = (re.search(rf"{name}\W+(\d+)", text) for name in ("n_prompt_tokens", "n_ctx"))
    if sent and window:  # llama.cpp says by how much.
        limit = min(limit, max(0.9 * memo.estimate * int(window[1]) / int(sent[1]), 1.5 * fixed))
    return replace(memo, limit=int(limit), overflows=memo.overflows + 1)
