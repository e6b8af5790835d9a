"""The same core for `create_agent`. It needs the extra: `pip install langgraph-ctx[langchain]`."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware.types import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    PrivateStateAttr,
)
from langchain_core.runnables import Runnable
from langgraph.types import Command

from langgraph_ctx.compaction.memo import MEMO_KEY, Memo
from langgraph_ctx.compaction.policy import Policy
from langgraph_ctx.compaction.report import Report
from langgraph_ctx.compaction.setup import Setup
from langgraph_ctx.compaction.view import applied, view_of
from langgraph_ctx.graph.commit import commit
from langgraph_ctx.graph.fitter import Fitter
from langgraph_ctx.graph.overflow import lowered
from langgraph_ctx.graph.returning import without_resent, without_summarized
from langgraph_ctx.graph.runtime import Run
from langgraph_ctx.history.identity import identified
from langgraph_ctx.lru import Lru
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

    Put it after any middleware that adds to the system prompt or the tools. With `in_place=None`
    the state's messages stay whole, unless a `TranscriptSaver` is there to keep the originals.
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
            max_input_tokens=max_input_tokens,
            summarizer=summarizer,
            policy=policy,
            sources=sources,
            max_thread_tokens=max_thread_tokens,
            on_report=on_report,
        )
        self._in_place = in_place
        self._setups: Lru[tuple[Setup, object]] = Lru(16)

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
        setup, state = self._setup(request), request.state
        history, memo = identified(request.messages), _memo(state)
        messages = applied(history, memo.view)
        if now.nested:
            messages = without_summarized(messages)
        elif self._edits(now):
            messages = yield from without_resent(now, _KEY, state, messages, memo)
        while True:
            result = yield from self._fitter.fit(setup, now, state, messages, memo)
            ask = partial(handler, request.override(messages=list(result.prompt)))  # type: ignore[arg-type]
            try:
                response = yield Call(ask, ask)
                break
            except Exception as error:
                lower = lowered(result.memo, error, setup.budget.fixed)
                if lower is None:
                    raise
                messages, memo = result.prompt, lower
        memo = replace(result.memo, view=view_of(history, result.prompt))
        return ExtendedModelResponse(response, Command(update={MEMO_KEY: {_KEY: memo.dump()}}))

    def _commit(self, state: Any, now: Run) -> Steps[dict[str, Any] | None]:
        memo = _memo(state)
        if not memo.view or not self._edits(now):
            return None
        history = identified(state[_KEY])
        written, memo = yield from commit(now, _KEY, history, applied(history, memo.view), memo)
        return {_KEY: written, MEMO_KEY: {_KEY: memo.dump()}}

    def _edits(self, now: Run) -> bool:
        return now.keeper is not None if self._in_place is None else self._in_place

    def _setup(self, request: ModelRequest[Any]) -> Setup:
        system = request.system_message
        tools: list[Any] = list(request.tools)
        schema = getattr(request.response_format, "schema", None)
        if isinstance(schema, type) or (isinstance(schema, dict) and "title" in schema):
            tools.append(schema)  # Structured output is billed like a tool.
        names = [repr(tool) if isinstance(tool, dict) else id(tool) for tool in tools]
        key = (
            id(request.model),
            repr(system and system.content),
            repr(request.model_settings),
            *names,
        )
        if (known := self._setups.get(key)) is None:
            model = request.model.bind(**request.model_settings)
            # Holding the objects keeps their ids from being reused.
            known = self._fitter.setup(describe(model), system, tools), (model, tools)
            self._setups.put(key, known)
        return known[0]


def _memo(state: Any) -> Memo:
    return Memo.load((state.get(MEMO_KEY) or {}).get(_KEY))
