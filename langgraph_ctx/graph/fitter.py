"""One call of the core inside a graph: sources, long-term memory and the report around it."""

import inspect
import logging
import time
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage, SystemMessage

from langgraph_ctx.compaction.loop import Fit, fit
from langgraph_ctx.compaction.memo import MEMO_KEY, Memo
from langgraph_ctx.compaction.policy import Policy
from langgraph_ctx.compaction.report import Report
from langgraph_ctx.compaction.reporting import report_on
from langgraph_ctx.compaction.setup import Setup
from langgraph_ctx.errors import BudgetExceeded, ContextWarning, require_at_least
from langgraph_ctx.graph.commit import carried_memo, commit, loses_originals
from langgraph_ctx.graph.returning import without_resent, without_summarized
from langgraph_ctx.graph.runtime import Run
from langgraph_ctx.lru import Lru
from langgraph_ctx.sources import memory
from langgraph_ctx.sources.layers import Layers
from langgraph_ctx.sources.memory import Memory
from langgraph_ctx.sources.source import Source
from langgraph_ctx.steps import Steps
from langgraph_ctx.tokens.models import ModelInfo
from langgraph_ctx.tokens.remembering import Remembering
from langgraph_ctx.tokens.tools import merged_schemas

logger = logging.getLogger("langgraph_ctx")


def memo_in(state: Mapping[str, Any], key: str) -> Memo:
    return Memo.load((state.get(MEMO_KEY) or {}).get(key))


def with_memo(state: Mapping[str, Any], key: str, memo: Memo) -> dict[str, Any]:
    """The update that stores `memo`, and leaves those of other messages keys alone."""
    return {MEMO_KEY: {**(state.get(MEMO_KEY) or {}), key: memo.dump()}}


def as_left(
    run: Run, state: Mapping[str, Any], key: str, messages: list[BaseMessage], memo: Memo
) -> Steps[tuple[list[BaseMessage], Memo]]:
    """For editing in place: undoes what a parent graph or a client did to the last call's work."""
    messages = yield from without_resent(run, key, state, messages, memo)
    if run.nested:
        return without_summarized(messages), memo if memo.digest else carried_memo(messages)
    return messages, memo


class Fitter:
    """The options that the node and the middleware share, and what they both do with them."""

    def __init__(
        self,
        owner: str,
        *,
        max_input_tokens: int | None,
        summarizer: Any,
        policy: Policy | None,
        sources: Sequence[Source | Memory],
        max_thread_tokens: int | None,
        on_report: Callable[[Report], object] | None,
    ) -> None:
        require_at_least(1, max_input_tokens=max_input_tokens, max_thread_tokens=max_thread_tokens)
        if summarizer is not None and not hasattr(summarizer, "ainvoke"):
            raise TypeError(
                f"summarizer must be a chat model or a runnable, not {type(summarizer).__name__}."
            )
        if inspect.iscoroutinefunction(on_report):
            raise TypeError(
                'on_report must be a plain function. Async code can read stream_mode="custom".'
            )
        if not isinstance(policy, Policy | None):
            raise TypeError(f"policy must be a Policy(...), not {type(policy).__name__}.")
        for source in sources:
            if not isinstance(source, Source | Memory):
                raise TypeError(f"sources takes Source(...) and Memory(), not {source!r}.")
        self._memory = next((s for s in sources if isinstance(s, Memory)), None)
        self._sources = [memory.layer_of(s) if isinstance(s, Memory) else s for s in sources]
        keys = [source.key for source in self._sources]
        if len(set(keys)) < len(keys):
            raise ValueError(f"Each source needs a key of its own, and these are {keys}.")
        self._owner, self._on_report = owner, on_report
        self._warned: set[str] = set()
        self._setups: Lru[Setup] = Lru(16)
        self._jobs: Lru[Any] = Lru(256)
        policy = policy or Policy()
        if policy.count_text:
            policy = replace(policy, count_text=Remembering(policy.count_text))
        self._setup = partial(
            Setup,
            max_input_tokens=max_input_tokens,
            policy=policy,
            summary_model=summarizer,
            max_thread_tokens=max_thread_tokens,
            wants_facts=self._memory is not None,
        )

    def setup(self, info: ModelInfo, system: str | BaseMessage | None, tools: Any) -> Setup:
        if not isinstance(system, str | BaseMessage | None):
            raise TypeError(f"system must be text or a SystemMessage, not {type(system).__name__}.")
        message = SystemMessage(system) if isinstance(system, str) else system
        setup = self._setup(info=info, system=message, schemas=merged_schemas(info.tools, tools))
        key = repr(info), setup.digest  # By content, since middleware copies tools on each call.
        if known := self._setups.get(key):
            return known
        vars(setup)["jobs"] = self._jobs  # A background summary outlives a changed system prompt.
        self._setups.put(key, setup)
        return setup

    def fit(
        self,
        setup: Setup,
        run: Run,
        state: Mapping[str, Any],
        messages: list[BaseMessage],
        memo: Memo,
        *,
        force: bool = False,
        pinned: Collection[str] = (),
    ) -> Steps[Fit]:
        started = time.perf_counter()
        if self._memory and run.in_graph and run.store is None:
            raise ValueError("Memory() needs a store: compile the graph with store=.")
        layers = Layers(
            setup,
            self._sources,
            lambda: run.state() | dict(state),
            partial(self._recall, run),
            memo,
        )
        try:
            result = yield from fit(setup, messages, memo, layers.place, force=force, pinned=pinned)
        except BudgetExceeded as error:
            if memo.limit is not None:
                error.add_note(
                    "The provider refused a prompt of this thread as too long, which lowered the "
                    f"limit to {memo.limit:,} tokens. Check the model's window and its max_tokens."
                )
            raise
        if run.nested and not memo.digest and result.changed:
            # The memo stayed behind in the subgraph's last run, if a reply shows there was one.
            result = result._replace(prefix_changed=any(m.type == "ai" for m in messages))
        memo = layers.noted(result.memo)
        try:
            if (yield from self._promote(run, result)):
                memo = memo._replace(promoted=True)
        except Exception as error:
            layers.errors[memory.KEY] = type(error).__name__
            memo = memo._replace(promoted=True)  # Some facts may have been written.
        report, memo = report_on(
            setup,
            messages,
            result._replace(memo=memo),
            thread_id=run.thread_id,
            latency=time.perf_counter() - started,
            errors=layers.errors,
        )
        self._deliver(run, report)
        return result._replace(memo=memo)

    def commit(
        self,
        run: Run,
        state: Mapping[str, Any],
        key: str,
        history: list[BaseMessage],
        prompt: list[BaseMessage],
        memo: Memo,
    ) -> Steps[dict[str, Any]]:
        """The update that replaces `history` by `prompt`."""
        if run.in_graph and not run.keeper and loses_originals(history, prompt):
            self.warn_once(
                "is removing messages from the state, and nothing keeps the originals. "
                "Compile with checkpointer=TranscriptSaver(your_saver), or pass in_place=False."
            )
        written, memo = yield from commit(run, key, history, prompt, memo)
        return {key: written, **with_memo(state, key, memo)}

    def check_view(self, run: Run, memo: Memo, result: Fit) -> None:
        """`memo` is the one that the call began with."""
        if run.nested and result.compaction and not memo.digest:
            self.warn_once(
                "began a subgraph's run by compacting, with no view from an earlier run. If that "
                "happens on every turn, compile the subgraph with checkpointer=True."
            )

    def warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            warnings.warn(f"{self._owner} {text}", ContextWarning, stacklevel=2)

    def _user(self, run: Run) -> object:
        user = run.user(self._memory.user_key) if self._memory else None
        return None if user == "" else user

    def _recall(self, run: Run) -> Steps[list[str]]:
        if (user := self._user(run)) is None or run.store is None:
            return []
        return (yield from memory.recalled(run.store, user))

    def _promote(self, run: Run, result: Fit) -> Steps[bool]:
        compaction, user = result.compaction, self._user(run)
        if not (self._memory and compaction) or user is None or run.store is None:
            return False
        passages, told = compaction.passages, compaction.summarized.facts
        steps = memory.promote(self._memory, run.store, user, run.thread_id, passages, told)
        return (yield from steps)

    def _deliver(self, run: Run, report: Report) -> None:
        level = logging.INFO if report.compacted else logging.DEBUG
        logger.log(
            logging.WARNING if report.errors else level, "%s", report, extra={"report": report}
        )
        run.emit(report)
        try:
            if self._on_report:
                self._on_report(report)
        except Exception as error:
            logger.warning("on_report raised %s; the turn goes on.", type(error).__name__)
