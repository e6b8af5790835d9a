"""Learns a lower limit when a provider refuses a prompt as too long."""

import contextlib
import copy
import re
from collections.abc import Sequence
from functools import partial

from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import BaseMessage

from langgraph_ctx.compaction.memo import Memo
from langgraph_ctx.history.content import role_of

RETRIES = 3
_STEP = 0.75
_WINDOW_SHARE = 0.9  # The rest is for the reply.
# The refusals that LangChain does not raise as a ContextOverflowError.
_PHRASES = (
    "(?i)exceed_context_size_error|context_length_exceeded|maximum context length"
    "|(prompt|input) is too long|exceed context limit|exceeds the available context size"
)
# Where a refusal gives the tokens that were sent, and the window.
_FIGURES = (
    (r"n_prompt_tokens\W+(\d+)", r"n_ctx\W+(\d+)"),
    (r"(?:resulted in|requested|request has) (\d+) (?:input )?tokens", r"context length is (\d+)"),
    (r"too long: (\d+) tokens", r"> (\d+) maximum"),
    (r"context limit: (\d+) \+", r"\+ \d+ > (\d+)"),
    (r"token count \((\d+)\)", r"tokens allowed \(?(\d+)"),
)


def lowered(memo: Memo, error: BaseException, fixed: int) -> Memo | None:
    """The memo for another try. None if this is no overflow, or the tries are used up."""
    text = f"{error} {getattr(error, 'body', '')}"  # OpenAI's SDK prints only part of the body.
    if not isinstance(error, ContextOverflowError) and not re.search(_PHRASES, text):
        return None
    if memo.overflows >= RETRIES or not memo.estimate:
        return None
    limit = fixed + (memo.estimate - fixed) * _STEP
    if share := _share_that_fits(text):
        limit = min(limit, max(_WINDOW_SHARE * share * memo.estimate, 1.5 * fixed))
    return memo._replace(limit=int(limit), overflows=memo.overflows + 1)


def without_unproven_limit(memo: Memo, messages: Sequence[BaseMessage]) -> Memo:
    """A limit under which the model never answered must not starve the thread's next request."""
    if not memo.overflows:
        return memo
    names = [message.id for message in messages]
    since = messages[names.index(memo.last) + 1 :] if memo.last in names else messages[-1:]
    if {role_of(message) for message in since} & {"user", "assistant"} != {"user"}:
        return memo
    return memo._replace(limit=None, overflows=0)


def twin_of(error: BaseException) -> BaseException:
    """The same error as another object.

    If an error handler raises the very object that it was given, LangGraph takes the step for
    finished, and a resume then ends without an answer.
    """
    kind = type(error)
    # The providers' errors take keywords that `copy` does not pass.
    for make in (partial(copy.copy, error), partial(kind.__new__, kind, *error.args)):
        with contextlib.suppress(Exception):
            twin = make()
            twin.args, twin.__cause__ = error.args, error.__cause__
            vars(twin).update(vars(error))
            if type(twin) is kind and str(twin) == str(error):
                return twin.with_traceback(error.__traceback__)
    wrapper = RuntimeError(repr(error))
    wrapper.__cause__ = error
    return wrapper


def _share_that_fits(text: str) -> float | None:
    for patterns in _FIGURES:
        sent, window = (re.search(pattern, text) for pattern in patterns)
        if sent and window and int(sent[1]):
            return int(window[1]) / int(sent[1])
    return None
