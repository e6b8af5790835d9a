"""The same core for `create_agent`. It needs the extra: `pip install langgraph-ctx[langchain]`."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Annotated, Any, NotRequired

try:
    from langchain.agents.middleware.types import (
        AgentMiddleware,
        AgentState,
        ExtendedModelResponse,
        ModelRequest,
        ModelResponse,
        PrivateStateAttr,
    )
    from langchain.agents.structured_output import AutoStrategy, ProviderStrategy, ToolStrategy
except ImportError as error:
    error.add_note("ContextMiddleware needs the extra langgraph-ctx[langchain].")
    raise
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.runnables import Runnable
from langgraph.types import Command

from langgraph_ctx.compaction.policy import Policy
from langgraph_ctx.compaction.report import Report
from langgraph_ctx.compaction.setup import Setup
from langgraph_ctx.compaction.view import applied, view_of
from langgraph_ctx.graph.fitter import Fitter, as_left, memo_in, with_memo
from langgraph_ctx.graph.overflow import lowered
from langgraph_ctx.graph.runtime import Run
from langgraph_ctx.history.content import role_of
from langgraph_ctx.history.identity import id_of, identified
from langgraph_ctx.sources.memory import Memory
from langgraph_ctx.sources.source import Source
from langgraph_ctx.steps import Call, Steps, arun, run
from langgraph_ctx.tokens.models import describe

__all__ = ["ContextMiddleware"]

_KEY = "messages"


class _State(AgentState[Any]):
    context_memo: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]


class ContextMiddleware(AgentMiddleware[Any, Any, Any]):
    """Makes each of an agent's model requests fit. The arguments are those of `ContextNode`.

    Put it last, so that it sees each request as it is sent. With `in_place=None` the state's
    messages stay whole, unless a `TranscriptSaver` is there to keep the originals.
    """

    state_schema = _State

    def __init__(
        self,
        *,
        max_input_tokens: int | None = None,
        summarizer: Runnable[Any, Any] | None = None,
        policy: Policy | None = None,
        sources: Sequence[Source | Memory] = (),
        in_place: bool | None = None,
        max_thread_tokens: int | None = None,
        on_report: Callable[[Report], object] | None = None,
    ) -> None:
        self._fitter = Fitter(
            "ContextMiddleware",
            max_input_tokens=max_input_tokens,
            summarizer=summarizer,
            policy=policy,
            sources=sources,
            max_thread_tokens=max_thread_tokens,
            on_report=on_report,
        )
        self._in_place = in_place

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        return run(self._call(request, handler, Run.of()))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ExtendedModelResponse[Any]:
        return await arun(self._call(request, handler, Run.of()))

    def after_model(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        return run(self._commit(state, Run.of()))

    async def aafter_model(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        return await arun(self._commit(state, Run.of()))

    def _call(
        self, request: ModelRequest[Any], handler: Callable[..., Any], now: Run
    ) -> Steps[ExtendedModelResponse[Any]]:
        """A compaction is stored with the reply or not at all, so a failed run can resume."""
        setup, state, stored = self._setup(request), request.state, _stored(request)
        history, memo = identified(request.messages), memo_in(state, _KEY)
        messages = applied(history, memo.view, stored)
        if self._edits(now):
            messages, memo = yield from as_left(now, state, _KEY, messages, memo)
        pinned = _pinned(history, stored)
        while True:
            result = yield from self._fitter.fit(setup, now, state, messages, memo, pinned=pinned)
            ask = partial(handler, request.override(messages=list(result.prompt)))  # type: ignore[arg-type]
            try:
                response = yield Call(ask, ask)
                break
            except Exception as error:
                lower = lowered(result.memo, error, setup.budget.fixed)
                if lower is None:
                    raise
                messages, memo = result.prompt, lower
        if not self._edits(now):
            self._fitter.check_view(now, memo, result)
        memo = result.memo._replace(view=view_of(history, result.prompt, stored))
        return ExtendedModelResponse(response, Command(update=with_memo(state, _KEY, memo)))

    def _commit(self, state: Any, now: Run) -> Steps[dict[str, Any] | None]:
        memo = memo_in(state, _KEY)
        if not memo.view or not self._edits(now):
            return None
        history = identified(state[_KEY])
        prompt = applied(history, memo.view)
        return (yield from self._fitter.commit(now, state, _KEY, history, prompt, memo))

    def _edits(self, now: Run) -> bool:
        return now.keeper is not None if self._in_place is None else self._in_place

    def _setup(self, request: ModelRequest[Any]) -> Setup:
        settings = {"tool_choice": request.tool_choice, **request.model_settings}
        tools = [*request.tools, *_as_tools(request.response_format)]
        info = describe(request.model.bind(**settings))
        return self._fitter.setup(info, request.system_message, tools)


def _stored(request: ModelRequest[Any]) -> list[BaseMessage]:
    """The messages of the state, which other middleware may have edited for this request alone.

    `create_agent` answers unparseable calls itself, and stores those answers after the model call.
    """
    messages = identified(request.state["messages"])
    known = {message.id for message in messages}
    added = (m for m in request.messages if isinstance(m, ToolMessage) and m.id not in known)
    answers = {message.tool_call_id: message for message in added}
    stored: list[BaseMessage] = []
    for message in messages:
        broken = (call["id"] for call in getattr(message, "invalid_tool_calls", ()))
        stored += [message, *(answers.pop(name) for name in broken if name in answers)]
    return stored


def _pinned(history: list[BaseMessage], stored: list[BaseMessage]) -> set[str]:
    """User messages that other middleware added to this request, and the one they may hide."""
    said = [id_of(message) for message in stored if role_of(message) == "user"]
    added = {id_of(message) for message in history if role_of(message) == "user"}.difference(said)
    return added.union(said[-1:])


def _as_tools(response_format: Any) -> list[dict[str, Any]]:
    """Structured output is billed like a tool."""
    if response_format is None:
        return []
    if isinstance(response_format, AutoStrategy | ProviderStrategy):
        response_format = response_format.schema
    if not isinstance(response_format, ToolStrategy):
        response_format = ToolStrategy(response_format)
    # Not `spec.name`, which is random for a schema without a title.
    schemas = (spec.json_schema for spec in response_format.schema_specs)
    return [
        {"type": "function", "function": {"name": s.get("title", "response"), "parameters": s}}
        for s in schemas
    ]
