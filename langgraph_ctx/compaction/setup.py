"""All that is fixed for a model, a system prompt and a set of tools."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_ctx.compaction.groups import Reader
from langgraph_ctx.compaction.markers import RECALL_TOOL
from langgraph_ctx.compaction.policy import Policy
from langgraph_ctx.compaction.shortening import Shortener
from langgraph_ctx.compaction.summarizer import Summarizer
from langgraph_ctx.history.identity import content_digest, digest
from langgraph_ctx.history.providers import Rules, rules_for
from langgraph_ctx.lru import Lru
from langgraph_ctx.redaction import redact_secrets
from langgraph_ctx.tokens.budget import Budget, input_ceiling
from langgraph_ctx.tokens.counter import Counter
from langgraph_ctx.tokens.models import ModelInfo, describe
from langgraph_ctx.tokens.tools import is_function


@dataclass(frozen=True)
class Setup:
    """Nothing is counted until it is needed, since counting may load a vocabulary."""

    info: ModelInfo
    max_input_tokens: int | None
    system: BaseMessage | None
    schemas: list[dict[str, Any]]
    policy: Policy
    summary_model: Any = None
    max_thread_tokens: int | None = None
    wants_facts: bool = False

    def __post_init__(self) -> None:
        if self.info.keeps_history:
            raise ValueError(
                f"{self.info.name} is set to keep its history on the server, so a compacted prompt "
                "would never reach it. Turn off use_previous_response_id and conversation."
            )
        if self.max_input_tokens is None and self.info.window is None:
            raise ValueError(
                f"The context window of {self.info.name!r} is unknown. Pass max_input_tokens=: "
                "the model's window, less the room for its reply."
            )

    @cached_property
    def counter(self) -> Counter:
        return Counter(self.info, self.policy.count_text)

    @cached_property
    def budget(self) -> Budget:
        ceiling = self.max_input_tokens or input_ceiling(self.info, self.policy.output_reserve)
        return Budget.measure(ceiling or 0, self.counter, self.system, self.schemas)

    @cached_property
    def rules(self) -> Rules:
        return rules_for(self.info.family, self.info.name, alternate=self.policy.alternate)

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.counter, self.rules)

    @cached_property
    def cutter(self) -> Shortener:
        return Shortener(self.counter, any(f.get("name") == RECALL_TOOL for f in self._functions))

    @cached_property
    def parameters(self) -> frozenset[str]:
        """The names that the tools take, in the singular."""
        shapes = (function.get("parameters") or {} for function in self._functions)
        return frozenset(n.removesuffix("s") for s in shapes for n in s.get("properties") or ())

    @cached_property
    def digest(self) -> str:
        """Of what stands before the messages."""
        return digest(content_digest(self.system) if self.system else "", repr(self.schemas))

    @cached_property
    def redact(self) -> Callable[[str], str]:
        own = self.policy.redact
        return (lambda text: own(redact_secrets(text))) if own else redact_secrets

    @cached_property
    def summarizer(self) -> Summarizer | None:
        if self.summary_model is None:
            return None
        info, policy = describe(self.summary_model), self.policy
        return Summarizer(
            model=self.summary_model,
            counter=self.counter,
            ceiling=policy.summarizer_max_input_tokens
            or input_ceiling(info)
            or self.budget.ceiling,
            timeout=policy.summarizer_timeout,
            redact=self.redact,
            wants_facts=self.wants_facts,
        )

    @cached_property
    def jobs(self) -> Lru[Any]:
        """The background summaries in progress."""
        return Lru(256)

    @property
    def _functions(self) -> list[dict[str, Any]]:
        return [schema["function"] for schema in self.schemas if is_function(schema)]
