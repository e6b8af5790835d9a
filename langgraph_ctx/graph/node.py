"""The node that goes before the model."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from types import MethodType
from typing import Any, TypedDict

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableSequence
from langgraph.errors import NodeError
from langgraph.types import Command

from langgraph_ctx.compaction.loop import fit
from langgraph_ctx.compaction.memo import MEMO_KEY
from langgraph_ctx.compaction.policy import Policy
from langgraph_ctx.compaction.report import Report
from langgraph_ctx.compaction.setup import Setup
from langgraph_ctx.compaction.view import applied, view_of
from langgraph_ctx.graph.fitter import Fitter, as_left, memo_in, with_memo
from langgraph_ctx.graph.overflow import lowered, twin_of, without_unproven_limit
from langgraph_ctx.graph.runtime import Run
from langgraph_ctx.history.identity import identified
from langgraph_ctx.sources.memory import Memory
from langgraph_ctx.sources.source import Source
from langgraph_ctx.steps import Steps, arun, run
from langgraph_ctx.tokens.models import describe

Update = dict[str, Any]


class ContextNode(Runnable[Any, Update]):
    """Makes the messages of the state a valid prompt that fits the model.

    Args:
        model: A chat model, bound or not, or its name. It is never called.
        max_input_tokens: A ceiling on the whole request. By default the model's window, less room
            for its reply.
        system: The system prompt that the model's node adds. It is counted, not inserted.
        tools: Likewise counted. Tools bound to `model` count by themselves.
        summarizer: A chat model or runnable that summarizes what leaves the prompt.
        policy: When to compact, how deeply, and what to spare.
        sources: Further layers of the prompt, within the same budget.
        in_place: With False, the messages stay whole, and `view(state)` gives the prompt.
        messages_key: The state key that holds the messages.
        max_thread_tokens: A cap on all that a thread spends, the summarizer included.
        on_report: Called with the `Report` of each call.
    """

    def __init__(
        self,
        model: Any,
        *,
        max_input_tokens: int | None = None,
        system: str | BaseMessage | None = None,
        tools: Sequence[Any] | None = None,
        summarizer: Runnable[Any, Any] | None = None,
        policy: Policy | None = None,
        sources: Sequence[Source | Memory] = (),
        in_place: bool = True,
        messages_key: str = "messages",
        max_thread_tokens: int | None = None,
        on_report: Callable[[Report], object] | None = None,
    ) -> None:
        self.name = "context"
        self._fitter = Fitter(
            "ContextNode",
            max_input_tokens=max_input_tokens,
            summarizer=summarizer,
            policy=policy,
            sources=sources,
            max_thread_tokens=max_thread_tokens,
            on_report=on_report,
        )
        self._setup = self._fitter.setup(describe(model), system, tools)
        if system is None and isinstance(model, RunnableSequence) and _is_template(model.first):
            self._fitter.warn_once(
                "cannot count the template of a chain. Pass the text that it adds as system=."
            )
        self._in_place, self._key = in_place, messages_key

        def declared(node: "ContextNode", state: Any) -> Update:
            return node.invoke(state)

        # `add_node` registers the keys of this annotation, so any state schema gains the memo.
        keys = {messages_key: list, MEMO_KEY: dict}
        declared.__annotations__ = {"state": TypedDict("ContextInput", keys, total=False)}  # type: ignore[operator]
        vars(self)["__call__"] = MethodType(declared, self)

    def __call__(self, state: Any) -> Update:
        return self.invoke(state)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Update:
        return run(self._step(input, Run.of(config)))

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Update:
        return await arun(self._step(input, Run.of(config)))

    def compact(self, state: Any) -> Update:
        """Compacts all that is not protected, now. Pass the update to `graph.update_state`."""
        return run(self._compact(state))

    async def acompact(self, state: Any) -> Update:
        return await arun(self._compact(state))

    def view(self, state: Any) -> list[BaseMessage]:
        """The prompt for this state. It calls no model, and holds even if the state was edited."""
        values = _as_mapping(state)
        memo = memo_in(values, self._key)
        if not self._in_place:
            if not memo.digest:
                raise ValueError(
                    f"This state has no {MEMO_KEY}. Run the node first, and use ContextState as "
                    f"the schema of the graph and of the node that calls view(), or add "
                    f"`{MEMO_KEY}: dict` to your own."
                )
        elif not memo.digest:
            return self._messages(values)
        messages = applied(self._messages(values), memo.view)
        repaired = run(fit(self._unlimited, messages, memo._replace(limit=None)))
        if repaired.memo.digest == memo.digest:  # The very prompt that the node made.
            return repaired.prompt
        return run(fit(self._offline, messages, memo)).prompt

    def on_overflow(self, state: Any, error: NodeError) -> Command[Any]:
        """An `error_handler` for the model's node: compacts further and tries again."""
        if getattr(error.error, "__traceback__", None) is None:
            # On a resume LangGraph runs the handler with the stored error, not the failed node.
            return Command(goto=error.node)
        values = Run.of().state()
        memo = memo_in(values, self._key)
        lower = lowered(memo, error.error, self._setup.budget.fixed)
        if lower is None or memo.node in ("", error.node):
            twin = twin_of(error.error)
            raise twin from twin.__cause__
        return Command(update=with_memo(values, self._key, lower), goto=memo.node)

    def _compact(self, state: Any) -> Steps[Update]:
        now = Run.of()
        update = yield from self._step(state, now, force=True)
        if self._in_place and not now.in_graph and MEMO_KEY not in _as_mapping(state):
            del update[MEMO_KEY]  # It would replace the stored one, and so reset the spending.
        return update

    def _step(self, state: Any, now: Run, *, force: bool = False) -> Steps[Update]:
        values, key = self._with_stored_memo(_as_mapping(state), now), self._key
        history, memo = self._messages(values), memo_in(values, key)
        messages = applied(history, memo.view)
        if self._in_place:
            messages, memo = yield from as_left(now, values, key, messages, memo)
        memo = without_unproven_limit(memo, messages)
        result = yield from self._fitter.fit(self._setup, now, values, messages, memo, force=force)
        if not self._in_place:
            self._fitter.check_view(now, memo, result)
        memo = result.memo._replace(node=now.node or memo.node)
        if not (result.changed or memo.view or len(messages) != len(history)):
            return with_memo(values, key, memo)
        if self._in_place:
            return (yield from self._fitter.commit(now, values, key, history, result.prompt, memo))
        return with_memo(values, key, memo._replace(view=view_of(history, result.prompt)))

    def _with_stored_memo(self, values: Mapping[str, Any], now: Run) -> Mapping[str, Any]:
        """A node of the user's that calls this one may have a schema without the memo."""
        if MEMO_KEY in values or not now.in_graph:
            return values
        state = now.state()
        if MEMO_KEY not in state:
            self._fitter.warn_once(
                f"cannot store its memo, so it forgets usage, spending and views after each call. "
                f"Pass the node itself to add_node, or add `{MEMO_KEY}: dict` to the state."
            )
        return {**values, MEMO_KEY: state.get(MEMO_KEY)}

    def _messages(self, values: Mapping[str, Any]) -> list[BaseMessage]:
        messages = values.get(self._key)
        if not isinstance(messages, list | tuple):
            raise ValueError(
                f"The state has no list of messages under {self._key!r}. If they are under another "
                "key, pass it as messages_key=."
            )
        return identified(messages)

    @cached_property
    def _offline(self) -> Setup:
        return replace(self._setup, summary_model=None, max_thread_tokens=None)

    @cached_property
    def _unlimited(self) -> Setup:
        policy = replace(self._setup.policy, strategies=(), max_result_tokens=None)
        return replace(self._offline, max_input_tokens=sys.maxsize, policy=policy)


def _is_template(step: object) -> bool:
    from langchain_core.prompts import BasePromptTemplate

    return isinstance(step, BasePromptTemplate)


def _as_mapping(state: Any) -> Mapping[str, Any]:
    if isinstance(state, Mapping):
        return state
    if not hasattr(state, "__dict__"):
        raise TypeError(
            f'Pass a state such as {{"messages": [...]}}, not a {type(state).__name__}.'
        )
    return dict(vars(state))
